#pragma once

#include <array>
#include <optional>

#include "pipeline/api/param.hpp"

namespace penstock {

using GroundPoint = std::array<double, 2>;

/// The parameter `ground`, which refuses points that no camera could see so.
Param ground_param();

/// The perspective that takes places in a picture to places on flat ground.
class Ground {
 public:
  /// `ground` has been checked.
  explicit Ground(const Setting& ground);

  /// From fractions of the picture to metres. Nothing at the horizon or above it.
  std::optional<GroundPoint> metres_of(GroundPoint fractions) const;

  bool operator==(const Ground&) const = default;

 private:
  std::array<double, 9> matrix_{};
};

/// One track's speed: the slope of a line through its recent places. A fit, unlike a sum of steps,
/// does not take a box's jitter for distance.
class SpeedFit {
 public:
  /// `time_s` never goes back.
  void add(double time_s, GroundPoint metres);
  /// Nothing until it has places at two times, or once the last is a second old.
  std::optional<double> metres_per_s(double now_s) const;

 private:
  // Sums with weights that fade, in which time counts back from the last place.
  double last_s_ = 0;
  double weight_ = 0;
  double time_ = 0;
  double time_squared_ = 0;
  GroundPoint last_{};  ///< Places count from this one.
  GroundPoint place_{};
  GroundPoint time_by_place_{};
};

}  // namespace penstock
