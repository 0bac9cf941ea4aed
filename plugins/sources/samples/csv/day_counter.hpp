#pragma once

#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>

namespace penstock::csv {

/// Counts the days that pass among a table's times of day, by their dates or else by midnights. A
/// date may have its year, its month or its day first.
class DayCounter {
 public:
  /// Returns the seconds in the whole days since the first row. `date` may be empty, and `time_s`
  /// is the time of day.
  double next(std::string_view date, double time_s);

  /// Whether a change of date has had several readings or none, and midnight did not explain it.
  /// The shortest was taken, or else one day.
  bool has_guessed() const { return has_guessed_; }

 private:
  std::int64_t days_until(std::string_view date, bool is_past_midnight);

  std::string date_;
  std::bitset<3> orders_{0b111};  ///< Of year, month and day: those that all dates so far allow.
  std::int64_t days_at_date_ = 0;
  std::int64_t days_ = 0;
  double last_time_s_ = 0;
  bool has_guessed_ = false;
};

}  // namespace penstock::csv
