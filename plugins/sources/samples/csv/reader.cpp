// A table may be in UTF-8, in UTF-16 with its byte order mark, or in any encoding that extends
// ASCII. Its separator is a comma, a semicolon, a tab, a bar or spaces, or what a first line such
// as `sep=;` says. Titles, settings, names and units may stand above the rows. Empty lines,
// comments behind `#`, `%` or `//`, repeated names and LabVIEW's segment headers may stand among
// them.

#include "plugins/sources/samples/csv/reader.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <utility>

#include "plugins/sources/samples/bad_input.hpp"
#include "plugins/sources/samples/csv/row_parser.hpp"
#include "plugins/sources/samples/csv/splitter.hpp"
#include "plugins/sources/samples/csv/text.hpp"
#include "plugins/sources/samples/csv/timing.hpp"

namespace penstock::csv {
namespace {

constexpr std::size_t kPieceBytes = 64 << 10;
// The layout is found in the first lines, and the rate in the first rows. A pipe may be a slow
// logger, so fewer of its are waited for.
constexpr std::size_t kHeadLines = 1000;
constexpr std::size_t kHeadBytes = 1 << 20;
constexpr std::size_t kTimedRows = 1 << 16;
constexpr std::size_t kTimedValues = 1 << 20;
constexpr std::size_t kRowsOfPipe = 256;
/// A longer gap is a new series, since `pts` must stay within its 64 bits.
constexpr double kMaxGapS = 366 * 86'400;

/// Where the line ends that completes the head, if the text has it.
std::optional<std::size_t> end_of_head(std::string_view text, std::size_t lines) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool ends_line =
        text[at] == '\r' || (text[at] == '\n' && (at == 0 || text[at - 1] != '\r'));
    if (ends_line && (--lines == 0 || at >= kHeadBytes)) return at + 1;
  }
  return text.size() > 2 * kHeadBytes ? std::optional(text.size()) : std::nullopt;
}

class TablePass {
 public:
  TablePass(ByteStream& input, SampleOutput& output)
      : input_(input), output_(output), decoder_(input.peek(3)) {}
  TablePass(const TablePass&) = delete;
  TablePass& operator=(const TablePass&) = delete;
  ~TablePass() { input_.on_silence = nullptr; }

  void run() {
    input_.on_silence = [this] {
      if (blocks_) pass_on(0);
    };
    try {
      read_rows();
    } catch (const BadInput&) {
      // The bad row is the cause to tell, also if those before it are too few to have a rate.
      if (!has_lost_time_ && (blocks_ || can_begin())) pass_on(0);
      throw;
    }
    if (!blocks_ && input_.is_regular() && !output_.is_open()) return;
    if (!blocks_ && rows_.lines.empty()) throw BadInput("has no rows of numbers");
    pass_on(0);
  }

 private:
  void read_rows() {
    std::string piece(kPieceBytes, '\0');
    while (output_.is_open()) {
      const auto bytes = input_.read(std::as_writable_bytes(std::span(piece)));
      if (bytes == 0U) break;
      if (bytes) take(decoder_.decode(std::string_view(piece).substr(0, *bytes)));
    }
    if (!output_.is_open()) return;
    if (!splitter_) take_head(head_.size());
    splitter_->finish();
  }

  void take(std::string_view text) {
    if (splitter_) {
      splitter_->feed(text);
    } else {
      head_ += text;
      const auto end = end_of_head(head_, input_.is_regular() ? kHeadLines : kRowsOfPipe);
      if (!end) return;
      take_head(*end);
    }
    if (!layout_.time) return pass_on(0);
    if (!blocks_ && rows_.lines.size() < timed_rows()) return;
    if (!blocks_) begin();
    // The rows that are kept get moved, which must not happen for each piece if they are many.
    const std::size_t kept = clock_ ? clock_->look_ahead() : RowClock::kLookAhead;
    if (kept == RowClock::kLookAhead || rows_.lines.size() >= 2 * kept) pass_on(kept);
  }

  void take_head(std::size_t bytes) {
    layout_ = Layout::of(std::string_view(head_).substr(0, bytes), output_.options().columns,
                         output_.options().rate_hz);
    parser_.emplace(layout_);
    splitter_.emplace(layout_.separator,
                      [this](std::span<const std::string_view> cells, std::size_t line) {
                        parser_->parse(cells, line, rows_);
                      });
    splitter_->feed(std::exchange(head_, {}));
  }

  std::size_t timed_rows() const {
    if (!input_.is_regular()) return kRowsOfPipe;
    return std::min(kTimedRows, kTimedValues / layout_.channels.size() + 1);
  }

  Timing find_timing() const {
    const std::span<const double> times(rows_.times);
    return Timing::of(layout_, times.first(std::min(times.size(), timed_rows())),
                      output_.options().rate_hz);
  }

  bool can_begin() const {
    try {
      return !rows_.lines.empty() && (find_timing().rate_hz > 0 || output_.options().rate_hz);
    } catch (const BadInput&) {
      return false;
    }
  }

  /// Whether a stated rate counts each row, even those that repeat.
  bool counts_every_row() const {
    const std::optional<double> stated_hz =
        layout_.rate_hz ? layout_.rate_hz : output_.options().rate_hz;
    const std::optional<Spacing> spacing = stated_hz ? Spacing::of(rows_.times) : std::nullopt;
    const auto unit_s =
        spacing ? layout_.time->unit_that_fits(spacing->step, *stated_hz) : std::nullopt;
    return unit_s && std::abs(spacing->step * *unit_s * *stated_hz - 1) < 0.005;
  }

  void begin() {
    const bool has_copies = layout_.time && !counts_every_row() && parser_->drop_copies(rows_);
    const Timing timing = find_timing();
    const BlockFormat format =
        output_.complete({.rate_hz = timing.rate_hz,
                          .channels = static_cast<std::uint32_t>(layout_.channels.size()),
                          .samples = SampleFormat::f64le});
    output_.timeline().take_recorded_time(parser_->start_ns());
    blocks_ = &output_.begin(format);
    if (timing.spacing) {
      step_ = timing.spacing->step;
      clock_.emplace(*timing.spacing);
    }

    std::string names;
    for (const std::size_t column : layout_.channels) {
      names.append(names.empty() ? "" : ", ").append(layout_.name_of(column));
      const std::string& unit = layout_.notations[column].unit();
      if (!unit.empty()) names += " in " + csv::quoted(unit);
    }
    output_.tell(LogLevel::info, concat(std::setprecision(12), "is read from line ",
                                        layout_.first_line, " at ", format.rate_hz, " Hz, in ",
                                        format.channels == 1 ? "column " : "columns ", names));
    for (const std::string& warning : layout_.warnings) output_.tell(LogLevel::warn, warning);
    if (has_copies) {
      output_.tell(LogLevel::warn,
                   "has rows that repeat the time and the values of the one before, which are left "
                   "out; if they are samples, set rate_hz");
    }
    if (!timing.warning.empty()) output_.tell(LogLevel::warn, timing.warning);
  }

  /// Commits all the rows that wait but the last `kept`, which is 0 unless it has begun.
  void pass_on(std::size_t kept) {
    if (rows_.lines.size() <= kept) return;
    if (!blocks_) begin();
    if (const auto line = parser_->guessed_line()) {
      output_.tell(LogLevel::warn, concat("has a date on line ", *line,
                                          " that does not tell how many days have passed, so the "
                                          "fewest are taken; write dates as 2026-01-31"));
    }
    const std::size_t count = rows_.lines.size() - kept;
    const std::size_t channels = layout_.channels.size();
    std::size_t done = 0;
    const auto append_until = [&](std::size_t row) {
      output_.append(
          std::as_bytes(std::span(rows_.values).subspan(done * channels, (row - done) * channels)));
      done = row;
    };
    for (std::size_t row = 0; clock_ && row < count; ++row) {
      const RowClock::Verdict verdict = clock_->next(std::span(rows_.times).subspan(row));
      if (verdict.missing == 0 && !verdict.restarts && !verdict.is_lost) continue;
      append_until(row);
      if (!output_.is_open()) break;
      if (verdict.is_lost) {
        recover(row);
      } else {
        follow(verdict, rows_.lines[row]);
      }
    }
    if (done == 0 || output_.is_open()) append_until(count);

    const auto erase = [](auto& list, std::size_t length) {
      list.erase(list.begin(), list.begin() + std::min<std::ptrdiff_t>(length, std::ssize(list)));
    };
    erase(rows_.values, count * channels);
    erase(rows_.times, count);
    erase(rows_.lines, count);
  }

  /// For a row by which the times have left the clock.
  void recover(std::size_t row) {
    // Times with a fixed number of digits get coarser as they grow, at the same rate.
    const std::optional<Spacing> now = Spacing::of(std::span(rows_.times).subspan(row));
    if (now && now->is_even && now->tick > 0 && std::abs(now->step - step_) < 0.02 * step_) {
      clock_.emplace(Spacing{.step = step_, .tick = now->tick});
      return;
    }
    const std::string cause = concat("has times that no longer keep to its sample rate of ",
                                     blocks_->format().rate_hz, " Hz by line ", rows_.lines[row]);
    has_lost_time_ = !output_.options().rate_hz;
    if (has_lost_time_) throw BadInput(cause + "; resample it, or save a file for each rate");
    output_.tell(LogLevel::warn,
                 cause + "; the rest is taken as evenly spaced, so frequencies may be wrong");
    clock_.reset();
  }

  void follow(const RowClock::Verdict& verdict, std::size_t line) {
    const double rate_hz = blocks_->format().rate_hz;
    if (!verdict.restarts && static_cast<double>(verdict.missing) <= kMaxGapS * rate_hz) {
      return blocks_->skip(verdict.missing);
    }
    blocks_->restart();
    if (std::exchange(has_restarted_, true)) return;
    output_.tell(LogLevel::warn, concat("has a time on line ", line,
                                        " that does not follow the one before; each such row "
                                        "begins a new series"));
  }

  ByteStream& input_;
  SampleOutput& output_;
  TextDecoder decoder_;
  std::string head_;  ///< All the text, until the layout is known.
  Layout layout_;
  std::optional<RowParser> parser_;
  std::optional<Splitter> splitter_;
  Rows rows_;
  BlockWriter* blocks_ = nullptr;  ///< Null until the rate is known.
  std::optional<RowClock> clock_;
  double step_ = 0;  ///< The clock's.
  bool has_restarted_ = false;
  bool has_lost_time_ = false;
};

}  // namespace

void read(ByteStream& input, SampleOutput& output) {
  TablePass(input, output).run();
}

}  // namespace penstock::csv
