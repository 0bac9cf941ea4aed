#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace penstock {

/// Tells lost samples from the jitter, rounding and drift in an audio stream's timestamps. Each
/// buffer is compared with the one before it only, so that a clock's drift never adds up to a gap.
class GapFinder {
 public:
  struct Verdict {
    std::uint64_t missing = 0;
    bool restarts = false;

    bool operator==(const Verdict&) const = default;
  };

  explicit GapFinder(double rate_hz) : rate_hz_(rate_hz) {}

  /// What lies between the last buffer and this one.
  Verdict next(std::optional<std::int64_t> stamp_ns, std::uint64_t samples);

  /// Warns, once, if the timestamps have run well ahead of the samples in steps too small to be
  /// gaps. Live ones are given more time, since they may be those of arrival.
  void log_shortfall(const std::string& source, bool is_live);

 private:
  double rate_hz_;
  std::optional<double> due_s_;
  double last_length_s_ = 0;
  double jitter_s_ = 0;  ///< The largest recent step back.
  double signal_s_ = 0;
  double shortfall_s_ = 0;  ///< The sum of the steps that were no gaps.
  bool has_warned_ = false;
};

}  // namespace penstock
