#include "plugins/sources/samples/csv/day_counter.hpp"

#include <array>
#include <chrono>
#include <cstdlib>
#include <optional>
#include <utility>

#include "plugins/sources/samples/csv/cells.hpp"

namespace penstock::csv {
namespace {

constexpr double kDayS = 86'400;

/// Where each part stands among a date's three numbers.
struct Order {
  std::size_t year;
  std::size_t month;
  std::size_t day;
};
constexpr auto kOrders = std::to_array<Order>({{2, 1, 0}, {2, 0, 1}, {0, 1, 2}});

std::optional<std::chrono::sys_days> day_of(std::string_view date, const Order& order) {
  const auto numbers = date_in(date);
  if (!numbers || (*numbers)[order.month] > 12 || (*numbers)[order.day] > 31) return std::nullopt;
  const int year = (*numbers)[order.year];
  const auto day = std::chrono::year(year < 100 ? 2000 + year : year) / (*numbers)[order.month] /
                   (*numbers)[order.day];
  return day.ok() ? std::optional<std::chrono::sys_days>(day) : std::nullopt;
}

}  // namespace

double DayCounter::next(std::string_view date, double time_s) {
  const bool is_past_midnight = time_s < std::exchange(last_time_s_, time_s) - kDayS / 2;
  if (date.empty()) {
    days_ += is_past_midnight ? 1 : 0;
  } else if (date != date_) {
    if (!date_.empty()) days_ = days_at_date_ + days_until(date, is_past_midnight);
    days_at_date_ = days_;
    date_ = date;
  }
  return static_cast<double>(days_) * kDayS;
}

std::int64_t DayCounter::days_until(std::string_view date, bool is_past_midnight) {
  std::optional<std::int64_t> shortest;
  bool is_agreed = true;
  for (std::size_t order = 0; order < kOrders.size(); ++order) {
    const auto from = day_of(date_, kOrders[order]);
    const auto to = day_of(date, kOrders[order]);
    if (!from || !to) orders_.reset(order);
    if (!from || !to || !orders_[order]) continue;
    const std::int64_t days = (*to - *from).count();
    is_agreed &= shortest.value_or(days) == days;
    if (!shortest || std::abs(days) < std::abs(*shortest)) shortest = days;
  }
  const std::int64_t days = shortest.value_or(1);
  has_guessed_ |= !(shortest && is_agreed) && !(days == 1 && is_past_midnight);
  return days;
}

}  // namespace penstock::csv
