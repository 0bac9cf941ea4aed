#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/api/param.hpp"

namespace penstock {

/// `start_time`, `start_time_from`, `name_pattern` and `time_zone`.
std::vector<Param> start_time_params();

/// The time of day at which a file begins, found in the way that its source's keys ask for. It is
/// found once, so the passes of a loop follow each other. It belongs to a `Timeline`.
class StartTime {
 public:
  /// Opens nothing. Throws `SettingError`.
  explicit StartTime(const Setting& params);

  // Each throws `SourceError` if the file turns out not to tell its time.
  void open();
  void take_recorded(std::optional<std::int64_t> recorded_ns);
  std::int64_t unix_ns() const;

 private:
  std::int64_t from_name() const;
  std::int64_t from_modified() const;
  [[noreturn]] void fail(const std::string& cause) const;

  std::string from_;
  std::string location_;
  std::string name_pattern_;
  std::string time_zone_;
  std::optional<std::int64_t> unix_ns_;
};

}  // namespace penstock
