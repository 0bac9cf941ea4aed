#include "plugins/stages/track/ground.hpp"

#include <algorithm>
#include <cmath>
#include <opencv2/core.hpp>

namespace penstock {
namespace {

/// The time constant of a speed, which lags by twice this. Less would let a box's jitter through.
constexpr double kSpeedMemoryS = 0.25;

cv::Vec3d corner_of(const Setting& points, std::size_t index) {
  const Setting::List& pair = points.list()[index].list();
  return {pair[0].real(), pair[1].real(), 1};
}

/// Takes (1, 0, 0), (0, 1, 0), (0, 0, 1) and (1, 1, 1) to the four points.
cv::Matx33d basis_of(const Setting& points) {
  cv::Matx33d columns;
  for (int column = 0; column < 3; ++column) {
    for (int row = 0; row < 3; ++row) columns(row, column) = corner_of(points, column)[row];
  }
  return columns * cv::Matx33d::diag(columns.inv() * corner_of(points, 3));
}

/// Twice the area of the triangle that leaves out one of the points, with the sign of its turn.
double turn_without(const Setting& points, std::size_t index) {
  return corner_of(points, (index + 1) % 4)
      .dot(corner_of(points, (index + 2) % 4).cross(corner_of(points, (index + 3) % 4)));
}

std::string check_ground(const Setting& ground) {
  constexpr double kLeastArea = 1e-9;
  int alike = 0;
  for (std::size_t index = 0; index < 4; ++index) {
    const double seen = turn_without(ground["points"], index);
    const double measured = turn_without(ground["metres"], index);
    if (std::abs(seen) < kLeastArea) return "has three points that lie on one line";
    if (std::abs(measured) < kLeastArea) return "has three places in metres that lie on one line";
    alike += (seen > 0) == (measured > 0) ? 1 : 0;
  }
  return alike % 4 == 0 ? "" : "must list its points and its metres in the same order";
}

Param four_points(std::string name, std::string help, double least, double most) {
  return Param::list(std::move(name), std::move(help),
                     Param::list("", "", Param::real("", "").range(least, most)).range(2, 2))
      .range(4, 4)
      .required();
}

}  // namespace

Param ground_param() {
  return Param::table(
             "ground",
             "Four places on flat ground. With it, objects have `position_m` and `speed_m_s`.",
             {four_points("points", "As [x, y] in fractions of the upright frame.", 0, 1),
              four_points("metres", "The same places as [x, y] in metres, from any origin.", -1e8,
                          1e8)})
      .check(check_ground)
      .per_source();
}

Ground::Ground(const Setting& ground) {
  // The fourth point comes out with a third number of 1, so that is positive below the horizon.
  const cv::Matx33d matrix = basis_of(ground["metres"]) * basis_of(ground["points"]).inv();
  std::ranges::copy(matrix.val, matrix_.begin());
}

std::optional<GroundPoint> Ground::metres_of(GroundPoint fractions) const {
  const cv::Vec3d place = cv::Matx33d(matrix_.data()) * cv::Vec3d(fractions[0], fractions[1], 1);
  if (!(place[2] > 1e-9)) return std::nullopt;
  return GroundPoint{place[0] / place[2], place[1] / place[2]};
}

void SpeedFit::add(double time_s, GroundPoint metres) {
  const double step_s = weight_ > 0 ? time_s - last_s_ : 0;
  // However slow the source, the last few places count.
  const double kept = std::max(std::exp(-step_s / kSpeedMemoryS), 0.3);
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const double step = metres[axis] - last_[axis];
    place_[axis] -= step * weight_;
    time_by_place_[axis] = kept * (time_by_place_[axis] - step * time_ - step_s * place_[axis]);
    place_[axis] *= kept;
  }
  time_squared_ = kept * (time_squared_ - 2 * step_s * time_ + step_s * step_s * weight_);
  time_ = kept * (time_ - step_s * weight_);
  weight_ = kept * weight_ + 1;
  last_s_ = time_s;
  last_ = metres;
}

std::optional<double> SpeedFit::metres_per_s(double now_s) const {
  const double spread = weight_ * time_squared_ - time_ * time_;
  if (!(spread > 0) || now_s - last_s_ > 1) return std::nullopt;
  const auto slope = [&](std::size_t axis) {
    return (weight_ * time_by_place_[axis] - time_ * place_[axis]) / spread;
  };
  return std::hypot(slope(0), slope(1));
}

}  // namespace penstock
