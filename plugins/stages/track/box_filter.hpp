#pragma once

#include <algorithm>
#include <cmath>

#include "plugins/stages/track/objects.hpp"

namespace penstock {

/// A Kalman filter in continuous time: a box's centre moves at a velocity that wanders, and its
/// sides wander. Noise is in units of the box's own size and of seconds, so the filter is the same
/// at any resolution, distance and frame rate. The coordinates are independent of each other.
class BoxFilter {
 public:
  explicit BoxFilter(const ObjectBox& seen)
      : x_{.at = seen.x,
           .variance = square(kCentreError * seen.width),
           .speed_variance = square(kFirstSpeed) * seen.area()},
        y_{.at = seen.y,
           .variance = square(kCentreError * seen.height),
           .speed_variance = square(kFirstSpeed) * seen.area()},
        width_(seen.width),
        height_(seen.height) {}

  ObjectBox box() const { return {x_.at, y_.at, width_, height_}; }

  /// The standard deviations of where the next detection's centre will be.
  double spread_x() const { return std::sqrt(x_.variance + square(kCentreError * width_)); }
  double spread_y() const { return std::sqrt(y_.variance + square(kCentreError * height_)); }

  void predict(double seconds) {
    // What is fast also gains and loses more speed.
    const double wander = square(kSpeedWander) * width_ * height_ +
                          square(kSpeedShare) * (square(x_.speed) + square(y_.speed));
    x_.predict(seconds, wander);
    y_.predict(seconds, wander);
    side_variance_ += square(kSideWander) * seconds;
  }

  /// `doubt` is 1 for a good detection, and more for one whose edges are less sure.
  void correct(const ObjectBox& seen, double doubt) {
    // A side that jumps has been cut off or uncovered, which moves the centre but not the object.
    x_.correct(seen.x, square(doubt * kCentreError * width_) + square((seen.width - width_) / 2));
    y_.correct(seen.y,
               square(doubt * kCentreError * height_) + square((seen.height - height_) / 2));
    const double gain = side_variance_ / (side_variance_ + square(doubt * kSideError));
    width_ += gain * (seen.width - width_);
    height_ += gain * (seen.height - height_);
    side_variance_ *= 1 - gain;
  }

  /// In place of the first `correct`, for a box that has gone farther than a first speed allows.
  void leap_to(const ObjectBox& seen, double seconds) {
    x_.leap_to(seen.x, seconds, square(2 * kCentreError * width_));
    y_.leap_to(seen.y, seconds, square(2 * kCentreError * height_));
  }

  /// The picture has moved, and the object with it.
  void shift(double across, double down) {
    x_.at += across;
    y_.at += down;
  }

  void halt() { x_.speed = y_.speed = 0; }

 private:
  // Standard deviations. A size is the root of the box's area: 1 m for a walker, 3 m for a car.
  static constexpr double kCentreError = 0.05;  ///< Of a detection, in sides.
  static constexpr double kSideError = 0.1;
  static constexpr double kFirstSpeed = 4;     ///< In sizes a second: 40 km/h for that car.
  static constexpr double kSpeedWander = 0.5;  ///< In sizes a second, after one second.
  static constexpr double kSpeedShare = 0.2;   ///< The same, as a share of the speed.
  static constexpr double kSideWander = 0.3;   ///< In sides, after one second.

  static constexpr double square(double value) { return value * value; }

  struct Axis {
    void predict(double seconds, double wander) {
      at += speed * seconds;
      variance += seconds * (2 * covariance + seconds * (speed_variance + seconds * wander / 3));
      covariance += seconds * (speed_variance + seconds * wander / 2);
      speed_variance += seconds * wander;
    }

    void correct(double seen, double error_variance) {
      const double surprise = seen - at;
      // Past two standard deviations, the object has stopped or turned, and the past counts less.
      const double excess = std::max(square(surprise / 2) / (variance + error_variance), 1.0);
      variance *= excess;
      covariance *= excess;
      speed_variance *= excess;
      const double total = variance + error_variance;
      at += surprise * variance / total;
      speed += surprise * covariance / total;
      speed_variance -= covariance * covariance / total;
      covariance *= error_variance / total;
      variance *= error_variance / total;
    }

    void leap_to(double seen, double seconds, double error_variance) {
      *this = {.at = seen,
               .speed = (seen - at) / seconds,
               .variance = error_variance,
               .covariance = error_variance / seconds,
               .speed_variance = 2 * error_variance / square(seconds)};
    }

    double at = 0;
    double speed = 0;
    double variance = 0;
    double covariance = 0;
    double speed_variance = 0;
  };

  Axis x_;
  Axis y_;
  double width_;
  double height_;
  double side_variance_ = square(kSideError);  ///< Relative, and so the same for both.
};

}  // namespace penstock
