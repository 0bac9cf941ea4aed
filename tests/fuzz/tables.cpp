// CSV: its layout, its rows and their times.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "plugins/sources/samples/bad_input.hpp"
#include "plugins/sources/samples/csv/cells.hpp"
#include "plugins/sources/samples/csv/row_parser.hpp"
#include "plugins/sources/samples/csv/splitter.hpp"
#include "plugins/sources/samples/csv/text.hpp"
#include "plugins/sources/samples/csv/timing.hpp"
#include "tests/fuzz/targets.hpp"

namespace penstock::fuzz {
namespace {

/// Those before the first bad one.
csv::Rows rows_of(std::string_view text, const csv::Layout& layout, std::size_t piece_bytes) {
  csv::Rows rows;
  csv::RowParser parser(layout);
  csv::Splitter splitter(layout.separator,
                         [&](std::span<const std::string_view> cells, std::size_t line) {
                           parser.parse(cells, line, rows);
                         });
  try {
    for (std::size_t at = 0; at < text.size(); at += piece_bytes) {
      splitter.feed(text.substr(at, piece_bytes));
    }
    splitter.finish();
  } catch (const BadInput& error) {
    require(std::strstr(error.what(), "on line ") != nullptr, "a bad row's message has its line");
  }
  return rows;
}

void check_timing(const csv::Layout& layout, std::span<const double> times) {
  const csv::Timing timing = csv::Timing::of(layout, times, std::nullopt);
  require(!(timing.rate_hz < 0), "no rate is negative");
  if (!timing.spacing) return;
  require(timing.spacing->step > 0, "rows are apart");
  csv::RowClock clock(*timing.spacing);
  for (std::size_t row = 0; row < times.size(); ++row) {
    const csv::RowClock::Verdict verdict = clock.next(times.subspan(row));
    require(verdict.missing == 0 || (row > 0 && !verdict.restarts), "a gap lies within a series");
    require(!verdict.restarts || times[row] != times[row - 1], "an equal time is no restart");
  }
}

/// The short way to a number must give the bits that the library does.
void check_numbers(std::string_view text) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    double expected = 0;
    const auto parsed =
        std::from_chars(&text[at], text.data() + std::min(text.size(), at + 20), expected);
    if (parsed.ec != std::errc{} || std::isnan(expected)) continue;
    require(csv::number_in({&text[at], parsed.ptr}) == expected, "numbers are rounded right");
  }
}

bool check(std::string_view input) {
  check_numbers(input);
  try {
    csv::TextDecoder decoder(input);
    const std::string_view text = decoder.decode(input);
    const csv::Layout layout = csv::Layout::of(text, {});
    require(!layout.channels.empty() && layout.channels.back() < layout.names.size(),
            "its channels are among its columns");
    require(!layout.time || std::ranges::count(layout.channels, layout.time->column) == 0,
            "the time is no channel");

    const csv::Rows rows = rows_of(text, layout, text.size());
    require(rows.values.size() == rows.lines.size() * layout.channels.size() &&
                rows.times.size() == (layout.time ? rows.lines.size() : 0),
            "rows are whole");
    require(std::ranges::all_of(rows.times, [](double time) { return std::isfinite(time); }),
            "times are finite");
    const csv::Rows again = rows_of(text, layout, 7);
    require(again.lines == rows.lines && std::ranges::equal(std::as_bytes(std::span(again.values)),
                                                            std::as_bytes(std::span(rows.values))),
            "it does not matter how the text comes");
    if (rows.lines.empty()) return false;
    check_timing(layout, rows.times);
    return true;
  } catch (const BadInput&) {
    return false;
  }
}

}  // namespace

Target csv_table() {
  return {
      "csv_table",
      check,
      {"\"Time (ms)\",x\n0,1.5\n2,-1\n4,2e-3\n8,nan\n10,0\n12,1\n",
       "\xef\xbb\xbfsep=;\r\nFan;;\r\n\r\nt;x;z\r\ns;g;g\r\n0,0;0,5;1\r\n0,1;-0,5;1\r\n0,2;1;1",
       "X,CH1,Start,Increment,\nSequence,Volt,-3e-07,5e-10\n0,3.2,\n1,3.3,\n2,3.1,\n",
       "# rate: 2 kHz\n# a b\n 1  2\n 3  5\n\n-1  0\n",
       "when\tz\n2025-06-30T23:59:59.5Z\t1\n2025-07-01T00:00:00Z\t2\n2025-07-01T00:00:00.5Z\t3\n",
       "Time;n;u\n01-Mar-26 11:59:59;1.480;2,5 V\nMar 1 12:00:00 2026;1.234,5;980 mV\n",
       "time,sensor,v\n0 days 23:59:58,A,\"1,481\"\n0 days 23:59:59,B,2.5\n1 days 00:00:00,A,9\n",
       "Date,Time,x\n46082,0.5,1\n46082,0.50001157,2\n46082,0.50002315,3\n",
       "t,x\n0,1\n1,2\n1,3\n1,4\n2,6\n2,7\n2,8\n3,1\n3,2\n3,3\n4,5\n4,6\n4,7\n5,8\n5,9\n",
       "LabVIEW Measurement\t\nDelta_X\t0,25\t\nX_Value\ta\tComment\n\t0,5\n\t1,5\tnote\n\t2\n"}};
}

}  // namespace penstock::fuzz
