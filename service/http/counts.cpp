#include "service/http/counts.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <sstream>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/json_text.hpp"
#include "service/http/history_query.hpp"
#include "service/http/query.hpp"

namespace penstock {
namespace {

using Texts = std::vector<std::string>;

constexpr std::int64_t kLongestIntervalS = 366 * 86400;

Texts names_in(const std::string& key, const std::string& list) {
  Texts names;
  std::istringstream parts(list);
  for (std::string name; std::getline(parts, name, ',');) {
    if (std::ranges::count(names, name) > 0) refuse_parameter(key, "names a field twice");
    names.push_back(name);
  }
  return names;
}

/// A spreadsheet runs a cell that starts like a formula, in quotes or not, so that gets an
/// apostrophe in front. So does one that starts with an apostrophe, to keep texts apart.
std::string csv_cell(std::string text) {
  if (text.empty()) return text;
  make_utf8(text);
  const std::size_t start = std::min(text.find_first_not_of(' '), text.size() - 1);
  const bool is_marked =
      std::string_view("=+-@\t\r\n'").find(text[start]) != std::string_view::npos;
  std::string cell = is_marked ? "\"'" : "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

/// What stands between a row's time and its count.
std::string csv_middle(const Texts& /*by*/, const Texts& texts) {
  std::string middle = ",";
  for (const std::string& text : texts) middle += csv_cell(text) + ',';
  return middle;
}

std::string json_middle(const Texts& by, const Texts& texts) {
  std::string middle = "\",";
  for (std::size_t i = 0; i < by.size(); ++i) {
    if (texts[i].empty()) continue;
    middle.append(1, '"').append(by[i]).append("\":");
    const std::size_t start = middle.size();
    middle.resize(start + json::kBytesPerByte * texts[i].size() + 2);
    middle.resize(json::put_quoted(&middle[start], texts[i]) - middle.data());
    middle += ',';
  }
  return middle + R"("count":)";
}

struct Form {
  std::string_view start;
  std::string (*middle)(const Texts& by, const Texts& texts);
  std::string_view end;
};

/// Each time and each group is spelt once, and the body does not move, since a day may have
/// hundreds of thousands of rows.
void append_rows(std::string& body, const KeepsHistory::Counts& counts, const Texts& by,
                 const Form& form) {
  constexpr std::size_t kOtherBytes = 64;  // A row's time, its count and the signs around them.
  Texts middles(counts.groups.size());
  std::size_t bytes = body.size() + kOtherBytes;
  for (const auto& row : counts.rows) {
    std::string& middle = middles[row.group];
    if (middle.empty()) middle = form.middle(by, counts.groups[row.group]);
    bytes += middle.size() + kOtherBytes;
  }
  body.reserve(bytes);
  std::int64_t spelt_s = -1;
  std::string start;
  for (const auto& [start_s, group, count] : counts.rows) {
    if (std::exchange(spelt_s, start_s) != start_s)
      start = concat(form.start, utc_text(start_s * kNsPerSecond, "%FT%T", 0));
    std::array<char, kOtherBytes> rest;
    char* end = std::to_chars(rest.data(), rest.data() + json::kNumberBytes, count).ptr;
    for (const char sign : form.end) *end++ = sign;
    body.append(start).append(middles[group]).append(rest.data(), end - rest.data());
  }
}

}  // namespace

Reply counts_reply(const Control& control, const Pairs& query) {
  std::int64_t every_s = 3600;
  Texts by{"source", "event", "line", "zone", "rule", "direction", "label"};
  bool is_csv = false;
  Pairs rest;
  for (const auto& [key, value] : query) {
    if (key == "every_s") {
      every_s = number_parameter<std::int64_t>(key, value, 1, kLongestIntervalS);
    } else if (key == "by") {
      if (std::ranges::count(query, key, &Pairs::value_type::first) > 1) {
        refuse_parameter(key, "is given twice; join its fields with commas");
      }
      by = names_in(key, value);
    } else if (key == "format") {
      if (value != "json" && value != "csv") refuse_parameter(key, "must be json or csv");
      is_csv = value == "csv";
    } else {
      rest.emplace_back(key, value);
    }
  }
  KeepsHistory::Filter filter = filter_of(rest, "every_s, by, format");
  filter.skips_health = true;
  const auto history = history_of(control, query);
  const KeepsHistory::Counts counts =
      ask_history([&] { return history->counts(filter, every_s, by); });

  if (is_csv) {
    std::string body = concat("time,", join(by, ","), by.empty() ? "" : ",", "count\r\n");
    append_rows(body, counts, by, {"", csv_middle, "\r\n"});
    return {.type = "text/csv; charset=utf-8",
            .body = std::move(body),
            .headers = {{"Content-Disposition", R"(attachment; filename="counts.csv")"}}};
  }
  std::string body = concat(R"({"every_s":)", every_s, R"(,"counts":[)");
  append_rows(body, counts, by, {R"({"time":")", json_middle, "},"});
  if (!counts.rows.empty()) body.pop_back();
  return {.type = "application/json", .body = std::move(body) + "]}\n"};
}

}  // namespace penstock
