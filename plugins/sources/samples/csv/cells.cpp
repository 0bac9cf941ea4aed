#include "plugins/sources/samples/csv/cells.hpp"

#include <glib.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <memory>
#include <utility>

#include "pipeline/api/clock.hpp"

namespace penstock::csv {
namespace {

bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

bool is_letter(char letter) {
  return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'z';
}

bool with_point(const char* first, const char* last, double& value) {
  const auto parsed = std::from_chars(first, last, value);
  return parsed.ec == std::errc{} && parsed.ptr == last;
}

/// Most cells are such as `-12.5`. Up to 15 digits and their power of ten are exact in a double, so
/// one division rounds as `from_chars` does, in a fraction of its time.
bool short_decimal(std::string_view cell, double& value) {
  static constexpr std::array kPowers{1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                      1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
  const bool is_negative = cell.starts_with('-');
  if (is_negative) cell.remove_prefix(1);
  if (cell.size() > kPowers.size()) return false;
  std::int64_t digits = 0;
  std::size_t at = 0;
  const auto take_digits = [&] {
    const std::size_t first = at;
    for (; at < cell.size() && is_digit(cell[at]); ++at) digits = 10 * digits + (cell[at] - '0');
    return at - first;
  };
  if (take_digits() == 0) return false;
  if (at < cell.size() && (cell[at] == '.' || cell[at] == ',')) ++at;
  const std::size_t decimals = take_digits();
  if (at < cell.size()) return false;
  value = static_cast<double>(digits) / kPowers[decimals];
  if (is_negative) value = -value;
  return true;
}

/// Takes the parts of a time or a number off the front of its text.
struct Scanner {
  /// Whether the next letter was one of these.
  bool take(std::string_view letters) {
    if (rest.empty() || std::ranges::find(letters, rest.front()) == letters.end()) return false;
    rest.remove_prefix(1);
    return true;
  }

  bool take_word(std::string_view word) {
    if (!rest.starts_with(word)) return false;
    rest.remove_prefix(word.size());
    return true;
  }

  void skip(std::string_view letters) {
    while (take(letters)) {
    }
  }

  std::string_view letters() {
    const std::string_view word(rest.begin(), std::ranges::find_if_not(rest, is_letter));
    rest.remove_prefix(word.size());
    return word;
  }

  /// -1 if there is no digit.
  int number(int most_digits) {
    if (rest.empty() || !is_digit(rest.front())) return -1;
    int value = 0;
    for (; most_digits > 0 && !rest.empty() && is_digit(rest.front()); --most_digits) {
      value = 10 * value + (rest.front() - '0');
      rest.remove_prefix(1);
    }
    return value;
  }

  double fraction() {
    double digits = 0;
    double scale = 1;
    for (; !rest.empty() && is_digit(rest.front()); rest.remove_prefix(1)) {
      if (scale > 1e15) continue;
      digits = 10 * digits + (rest.front() - '0');
      scale *= 10;
    }
    return digits / scale;
  }

  std::string_view rest;
};

std::optional<std::array<int, 3>> take_numbers_of_date(Scanner& text) {
  const int first = text.number(4);
  const int second = text.take("-/.") ? text.number(2) : -1;
  const int third = text.take("-/.") ? text.number(4) : -1;
  if (first < 0 || second < 0 || third < 0) return std::nullopt;
  return std::array{first, second, third};
}

/// The number of the month whose name the text starts with, which it then takes, or else 0.
int take_month(Scanner& text) {
  // In English, then in German.
  constexpr std::string_view kMonths =
      "janfebmaraprmayjunjulaugsepoctnovdecjanfebmrzaprmaijunjulaugsepoktnovdez";
  Scanner name = text;
  const std::string_view word = name.letters();
  if (word.size() < 3) return 0;
  const auto is_same = [](char lower, char letter) { return lower == (letter | 0x20); };
  for (std::size_t at = 0; at < kMonths.size(); at += 3) {
    if (!std::ranges::equal(kMonths.substr(at, 3), word.substr(0, 3), is_same)) continue;
    text = name;
    return static_cast<int>(at / 3 % 12) + 1;
  }
  return 0;
}

/// Year, month and day, from such as `01-Mar-26`, `2026-Mar-01` or `Sun, March 1, 2026`. The year
/// is -1 if there is none, as in `Mar  1 11:59:50`.
std::optional<std::array<int, 3>> take_named_date(Scanner& text) {
  constexpr std::string_view kBreaks = " -/.,";
  int month = take_month(text);
  if (month == 0 && !text.letters().empty()) {  // The day of the week.
    text.skip(kBreaks);
    month = take_month(text);
  }
  if (month > 0) text.skip(kBreaks);
  const int first = text.number(4);
  if (month == 0) {
    text.skip(kBreaks);
    month = take_month(text);
  }
  if (first < 0 || month == 0) return std::nullopt;
  Scanner year = text;
  year.skip(kBreaks);
  const int last = year.number(4);
  if (last < 0 || (last < 100 && year.rest.starts_with(':'))) return std::array{-1, month, first};
  text = year;
  if (first >= 1000) return std::array{first, month, last};
  return std::array{last >= 100 ? last : last + (last < 70 ? 2000 : 1900), month, first};
}

std::optional<std::array<int, 3>> take_any_date(Scanner& text) {
  const Scanner start = text;
  if (const auto numbers = take_numbers_of_date(text)) return numbers;
  text = start;
  // Most cells that come here are a time of day.
  return text.rest.size() < 5 || text.rest[2] == ':' ? std::nullopt : take_named_date(text);
}

/// Returns whether the text starts with a date, which it then takes.
bool take_date(Scanner& text, ClockTime& time) {
  Scanner date = text;
  auto numbers = take_any_date(date);
  const std::string_view whole = text.rest.substr(0, text.rest.size() - date.rest.size());
  if (!numbers || !(date.take("T _:") || date.take_word(", "))) return false;
  auto& [first, second, third] = *numbers;
  // C's `ctime` puts the year last.
  if (first < 0 && date.rest.size() > 5 && date.rest[date.rest.size() - 5] == ' ') {
    first = Scanner{date.rest.substr(date.rest.size() - 4)}.number(4);
    if (first >= 1000) date.rest.remove_suffix(5);
  }
  if (first >= 1000) {
    const std::chrono::year_month_day day(std::chrono::year(first), std::chrono::month(second),
                                          std::chrono::day(std::min(third, 99)));
    if (!day.ok()) return false;
    time.whole_s = std::chrono::sys_days(day).time_since_epoch().count() * std::int64_t{86'400};
    time.has_date = true;
  } else {
    time.unread_date = whole;
  }
  text = date;
  return true;
}

/// The same for the days of a duration: `-1 days +` from pandas, or `1 day, ` from Python.
bool take_days(Scanner& text, ClockTime& time) {
  Scanner rest = text;
  const int sign = rest.take("-") ? -1 : 1;
  const int days = rest.number(6);
  if (days < 0 || !rest.take(" ") || !rest.take_word("day")) return false;
  rest.skip("s, +");
  time.whole_s = std::int64_t{86'400} * sign * days;
  time.has_days = true;
  text = rest;
  return true;
}

/// In seconds east of Greenwich. What is no zone is left in the text.
int take_zone(Scanner& text) {
  if (text.take("Zz") || text.take_word("UTC") || text.take_word("GMT")) return 0;
  const bool is_west = text.rest.starts_with('-');
  Scanner zone = text;
  const int hours = zone.take("+-") ? zone.number(2) : -1;
  if (hours < 0) return 0;
  zone.take(":");
  const int seconds = 3600 * hours + 60 * std::max(zone.number(2), 0);
  text = zone;
  return is_west ? -seconds : seconds;
}

/// Such as `1,234.5`, `1.234.567` or `1'234`.
std::optional<double> with_thousands(std::string_view cell) {
  // The last three are spaces that do not break, in UTF-8 and Latin-1.
  constexpr std::array<std::string_view, 7> kMarks{",",      ".",      "'",   "\u2019",
                                                   "\u00a0", "\u202f", "\xa0"};
  Scanner text{cell};
  const double sign = text.take("-") ? -1 : 1;
  double value = text.rest.starts_with('0') ? -1 : text.number(3);
  if (value < 0) return std::nullopt;
  const auto mark =
      std::ranges::find_if(kMarks, [&](auto each) { return text.rest.starts_with(each); });
  if (mark == kMarks.end()) return std::nullopt;
  int groups = 0;
  for (; text.take_word(*mark); ++groups) {
    const std::size_t before = text.rest.size();
    value = 1000 * value + text.number(3);
    if (before - text.rest.size() != 3) return std::nullopt;
  }
  const bool has_decimals = text.take(".,");
  if (has_decimals) value += text.fraction();
  const bool is_address = *mark == "." && groups == 3 && !has_decimals;
  return text.rest.empty() && !is_address ? std::optional(sign * value) : std::nullopt;
}

}  // namespace

std::optional<double> number_in(std::string_view cell) {
  double value = 0;
  return read_number(cell, value) ? std::optional(value) : std::nullopt;
}

bool read_number(std::string_view cell, double& value) {
  if (short_decimal(cell, value)) return true;
  if (cell.size() > 1 && cell[0] == '+' && cell[1] != '-') cell.remove_prefix(1);
  std::array<char, 64> plain;
  if (cell.empty() || cell.size() > plain.size()) return false;
  if (with_point(cell.data(), cell.data() + cell.size(), value)) return true;

  constexpr std::string_view kTypesetMinus = "\u2212";
  char* end = plain.data();
  if (cell.starts_with(kTypesetMinus)) {
    cell.remove_prefix(kTypesetMinus.size());
    *end++ = '-';
  }
  if (with_point(plain.data(), std::ranges::replace_copy(cell, end, ',', '.').out, value))
    return true;
  const std::optional<double> grouped = with_thousands(cell);
  if (grouped) value = end == plain.data() ? *grouped : -*grouped;
  return grouped.has_value();
}

bool may_have_thousands(std::string_view cell, char mark) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  return cell.size() >= 5 && cell.size() <= 7 && cell[0] != '0' && cell[cell.size() - 4] == mark &&
         std::ranges::count_if(cell, is_digit) == std::ssize(cell) - 1;
}

Quantity::Quantity(std::string_view cell) {
  const auto is_of_number = [](char letter) {
    return is_digit(letter) || (letter >= '+' && letter <= '.') || (letter | 0x20) == 'e';
  };
  std::size_t end = std::ranges::find_if_not(cell, is_of_number) - cell.begin();
  while (end > 0 && !is_digit(cell[end - 1])) --end;
  number = cell.substr(0, end);
  unit = cell.substr(std::min(cell.find_first_not_of(' ', end), cell.size()));
  if (unit.starts_with("\u00a0")) unit.remove_prefix(2);
}

std::optional<std::int64_t> ClockTime::unix_ns() const {
  if (!has_date || whole_s < 0 || whole_s > 7'000'000'000) return std::nullopt;
  return whole_s * kNsPerSecond + to_ns(fraction_s);
}

std::optional<ClockTime> time_in(std::string_view cell) {
  Scanner text{cell};
  ClockTime time;
  const bool follows_date = take_days(text, time) || take_date(text, time);
  int hours = text.number(2);
  int minutes = text.take(":") ? text.number(2) : -1;
  if (hours < 0 || minutes < 0) return std::nullopt;
  const bool has_seconds = text.take(":");
  int seconds = has_seconds ? text.number(2) : 0;
  if (text.take(has_seconds ? ".,:" : ".,")) {
    time.fraction_s = text.fraction();
    // Spreadsheets shorten such times to minutes and seconds.
    if (!has_seconds && follows_date) return std::nullopt;
    if (!has_seconds) seconds = std::exchange(minutes, std::exchange(hours, 0));
  }
  text.take(" ");
  if (text.take_word("AM") || text.take_word("am")) hours %= 12;
  if (text.take_word("PM") || text.take_word("pm")) hours = hours % 12 + 12;
  const int zone_s = take_zone(text);
  if (!text.rest.empty() || minutes > 59 || seconds < 0 || seconds > 60) return std::nullopt;
  time.whole_s += 3600 * hours + 60 * minutes + seconds - zone_s;
  return time;
}

std::optional<std::array<int, 3>> date_in(std::string_view cell) {
  Scanner text{cell};
  const auto numbers = take_any_date(text);
  return numbers && numbers->front() >= 0 && text.rest.empty() ? numbers : std::nullopt;
}

std::string quoted(std::string_view cell) {
  constexpr std::size_t kMostBytes = 40;
  std::string start(cell.substr(0, kMostBytes));
  std::ranges::replace_if(start, [](unsigned char letter) { return letter < ' '; }, ' ');
  const std::unique_ptr<char, decltype(&g_free)> valid(g_utf8_make_valid(start.c_str(), -1),
                                                       &g_free);
  return std::string("\"") + valid.get() + (cell.size() > kMostBytes ? "…\"" : "\"");
}

}  // namespace penstock::csv
