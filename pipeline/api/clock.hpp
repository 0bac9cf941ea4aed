#pragma once

#include <chrono>
#include <cstdint>
#include <stop_token>
#include <string>

namespace penstock {

inline constexpr std::int64_t kNsPerSecond = 1'000'000'000;

/// The monotonic clock that latencies and the timeline are on.
inline std::int64_t steady_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Nanoseconds since the Unix epoch, for a record's `time`.
inline std::int64_t wall_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

constexpr double to_seconds(std::int64_t ns) {
  return static_cast<double>(ns) / kNsPerSecond;
}

constexpr std::int64_t to_ns(double seconds) {
  return static_cast<std::int64_t>(seconds * kNsPerSecond + (seconds < 0 ? -0.5 : 0.5));
}

/// In UTC, with `format` as for `strftime`, and then so many decimals of the second and a Z.
std::string utc_text(std::int64_t time_ns, const char* format, int decimals);

/// Wakes at once when `stop` is requested, and then returns false.
bool sleep_unless(const std::stop_token& stop, std::chrono::nanoseconds time);

}  // namespace penstock
