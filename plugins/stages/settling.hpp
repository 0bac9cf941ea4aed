#pragma once

#include <cmath>
#include <cstdint>

#include "pipeline/api/stage.hpp"

// A filter knows nothing of the time before its first sample, at the start or behind a gap. Until
// that no longer shows, records bear a mark that `trigger` heeds.

namespace penstock {

/// The lower edge that a stage states for a recursive high pass is this part of its corner.
inline constexpr double kStoppedPart = 0.25;

/// For how many samples, beyond `Geometry::settling`, the lowest frequencies may still be too weak.
double rise_of(const Geometry& samples);

/// One source's marks. The delivery thread's.
class Settling {
 public:
  /// Whether the records of a stretch need one mark.
  class Wait {
   public:
    explicit Wait(double samples);

    /// How many samples are unsettled from `position`, which counts from the last restart.
    std::int64_t left_at(std::int64_t position) const;
    /// For each record in order, which adds `samples` to those before it. `shows` says that its
    /// unsettled samples matter.
    bool marks(bool shows, std::int64_t position, std::int64_t samples);

   private:
    std::int64_t samples_;
    std::int64_t waited_ = 0;  ///< Since the last record in which nothing showed.
  };

  /// A high pass rings at its corner as that glides down. `lowest_hz` is the lowest frequency at
  /// which a record could show that alone, as a band does.
  explicit Settling(const Geometry& input, double lowest_hz = HUGE_VAL);

  /// `may_overshoot` says that a rising level may also be too high.
  static void write(DataWriter& data, bool is_settling, bool is_rising, bool may_overshoot);

  Wait ringing;  ///< Any value may be wrong.
  Wait rising;   ///< Levels may be too low. It lasts at least as long.
};

}  // namespace penstock
