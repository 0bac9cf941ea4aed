#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace penstock {

/// Notices that live samples do not come at their declared rate. It reads no clock.
///
/// It follows the *lead*: the seconds of signal so far, less the seconds that have passed. A burst,
/// a pause or a loss moves the lead once, or to and fro. Only a wrong rate moves it the same way in
/// each of several windows in a row.
class RateCheck {
 public:
  explicit RateCheck(double declared_hz) : declared_hz_(declared_hz) {}

  /// So many samples are known to be lost before the next packet.
  void skip(std::uint64_t samples) { skipped_ += samples; }
  /// Returns the rate that it has measured, once, when it is sure that this is another.
  std::optional<double> add(std::uint64_t samples, std::int64_t now_ns);
  /// What follows does not continue what came before.
  void restart();

 private:
  struct Window {
    double start_s = 0;
    double start_lead_s = 0;
    double least_lead_s = 0;
    std::size_t packets = 0;
    std::size_t slow_packets = 0;  ///< Those that took longer to come than their signal lasts.
  };

  /// Both ask about the windows, which are all whole.
  bool is_fast(double now_s) const;
  bool is_slow(double now_s) const;

  double declared_hz_;
  bool has_told_ = false;
  std::uint64_t skipped_ = 0;
  std::optional<std::int64_t> first_ns_;
  double last_s_ = 0;  ///< When the last packet came. Times count from the first.
  double lead_s_ = 0;
  std::array<Window, 5> windows_{};  ///< The last is being filled.
  std::size_t whole_windows_ = 0;
};

/// For the log: "gets about 4000 samples a second, …".
std::string wrong_rate_text(double measured_hz, double declared_hz);

}  // namespace penstock
