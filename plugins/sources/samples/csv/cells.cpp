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

std::optional<double> with_point(const char* first, const char* last) {
  double value = 0;
  const auto parsed = std::from_chars(first, last, value);
  return parsed.ec == std::errc{} && parsed.ptr == last ? std::optional(value) : std::nullopt;
}

/// Most cells are such as `-12.5`. Up to 15 digits and their power of ten are exact in a double, so
/// one division rounds as `from_chars` does, in a fraction of its time.
std::optional<double> short_decimal(std::string_view cell) {
  static constexpr std::array kPowers{1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                      1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
  const bool is_negative = cell.starts_with('-');
  if (is_negative) cell.remove_prefix(1);
  if (cell.size() > kPowers.size()) return std::nullopt;
  std::int64_t digits = 0;
  std::size_t at = 0;
  const auto take_digits = [&] {
    const std::size_t first = at;
    for (; at < cell.size() && is_digit(cell[at]); ++at) digits = 10 * digits + (cell[at] - '0');
    return at - first;
  };
  if (take_digits() == 0) return std::nullopt;
  if (at < cell.size() && (cell[at] == '.' || cell[at] == ',')) ++at;
  const std::size_t decimals = take_digits();
  if (at < cell.size()) return std::nullopt;
  const double value = static_cast<double>(digits) / kPowers[decimals];
  return is_negative ? -value : value;
}

/// Takes the parts of a time off the front of its text.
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

/// Returns whether the text starts with a date, which it then takes.
bool take_date(Scanner& text, ClockTime& time) {
  Scanner date = text;
  const auto numbers = take_numbers_of_date(date);
  if (!numbers || !date.take("T _")) return false;
  const auto [first, second, third] = *numbers;
  if (first >= 1000) {
    const std::chrono::year_month_day day(std::chrono::year(first), std::chrono::month(second),
                                          std::chrono::day(std::min(third, 99)));
    if (!day.ok()) return false;
    time.whole_s = std::chrono::sys_days(day).time_since_epoch().count() * std::int64_t{86'400};
    time.has_date = true;
  } else {
    time.unread_date = text.rest.substr(0, text.rest.size() - date.rest.size() - 1);
  }
  text = date;
  return true;
}

/// In seconds east of Greenwich. What is no zone is left in the text.
int take_zone(Scanner& text) {
  if (text.take("Zz") || text.take_word("UTC")) return 0;
  const bool is_west = text.rest.starts_with('-');
  Scanner zone = text;
  const int hours = zone.take("+-") ? zone.number(2) : -1;
  if (hours < 0) return 0;
  zone.take(":");
  const int seconds = 3600 * hours + 60 * std::max(zone.number(2), 0);
  text = zone;
  return is_west ? -seconds : seconds;
}

}  // namespace

std::optional<double> number_in(std::string_view cell) {
  if (const auto value = short_decimal(cell)) return value;
  if (cell.size() > 1 && cell[0] == '+' && cell[1] != '-') cell.remove_prefix(1);
  std::array<char, 64> plain;
  if (cell.empty() || cell.size() > plain.size()) return std::nullopt;
  if (const auto value = with_point(cell.data(), cell.data() + cell.size())) return value;

  constexpr std::string_view kTypesetMinus = "\u2212";
  char* end = plain.data();
  if (cell.starts_with(kTypesetMinus)) {
    cell.remove_prefix(kTypesetMinus.size());
    *end++ = '-';
  }
  return with_point(plain.data(), std::ranges::replace_copy(cell, end, ',', '.').out);
}

bool may_have_thousands(std::string_view cell) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  return cell.size() >= 5 && cell.size() <= 7 && cell[0] != '0' && cell[cell.size() - 4] == ',' &&
         std::ranges::count_if(cell, is_digit) == std::ssize(cell) - 1;
}

std::optional<std::int64_t> ClockTime::unix_ns() const {
  if (!has_date || whole_s < 0 || whole_s > 7'000'000'000) return std::nullopt;
  return whole_s * kNsPerSecond + to_ns(fraction_s);
}

std::optional<ClockTime> time_in(std::string_view cell) {
  Scanner text{cell};
  ClockTime time;
  const bool follows_date = take_date(text, time);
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
  const auto numbers = take_numbers_of_date(text);
  return text.rest.empty() ? numbers : std::nullopt;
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
