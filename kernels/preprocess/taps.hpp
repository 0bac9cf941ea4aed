#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/preprocess/preprocess.hpp"

// The host works out the taps of a source's frames once. Those of a crop differ each time, so the
// GPU works them out, with the same arithmetic.

namespace penstock::kernels {
namespace taps {

/// One side of a crop as stored, and its length once resized.
struct Axis {
  int start;
  int length;
  int resized;
  bool flipped;
  bool is_vertical;

  PENSTOCK_TWIN Tap tap(int first, int last, double first_weight, double last_weight) const {
    const auto place = [&](int at) {
      return static_cast<std::uint16_t>(start + std::min(std::max(at, 0), length - 1));
    };
    const auto weight = static_cast<std::uint16_t>(std::lrint(last_weight));
    // What has no weight need not be fetched.
    return {place(first), place(weight == 0 && last == first + 1 ? first : last),
            static_cast<std::uint16_t>(std::lrint(first_weight)), weight};
  }
};

PENSTOCK_TWIN Tap area_tap(const Axis& axis, int index) {
  const int from = index * axis.length;  // In units of 1 / resized.
  const int to = from + axis.length;
  const int first = from / axis.resized;
  const int last = (to - 1) / axis.resized;
  const double unit = 1.0 * Tap::kAreaOne / axis.resized;
  return axis.tap(first, last, unit * ((first + 1) * axis.resized - from),
                  last == first ? 0 : unit * (to - last * axis.resized));
}

/// Rounds where OpenCV does, so that the twins agree to the bit.
PENSTOCK_TWIN Tap linear_tap(const Axis& axis, int index, bool by_area) {
  const double growth = 1.0 * axis.resized / axis.length;
  const double scale = 1 / growth;
  const auto centre = static_cast<float>((index + 0.5) * scale - 0.5);
  const int first = static_cast<int>(std::floor(by_area ? index * scale : centre));
  float share = centre - static_cast<float>(first);
  if (by_area) {
    share = std::max(0.0F, static_cast<float>(index + 1 - (first + 1) * growth));
    share -= std::floor(share);
  }
  if (!axis.is_vertical && (first < 0 || first >= axis.length - 1)) share = 0;
  return axis.tap(first, first + 1, (1 - share) * Tap::kLinearOne, share * Tap::kLinearOne);
}

}  // namespace taps

/// For each resampling, a tap for each column of the picture and then for each row.
PENSTOCK_TWIN int tap_count(const Picture& picture) {
  return 2 * (picture.width + picture.height);
}

PENSTOCK_TWIN Tap tap_at(const PreprocessPlan& plan, const Picture& picture, int place) {
  const int each = picture.width + picture.height;
  const Resampling& resampling = plan.resampling[place / each];
  const Rect& crop = resampling.crop;
  const Rect& target = plan.placement.target;
  const Turn& turn = plan.placement.turn;
  const bool is_row = place % each >= picture.width;
  const int at = is_row ? place % each - picture.width - target.y : place % each - target.x;
  const int resized = is_row ? target.height : target.width;
  const taps::Axis axis = is_row != turn.transpose
                              ? taps::Axis{crop.y, crop.height, resized, turn.flip_y, true}
                              : taps::Axis{crop.x, crop.width, resized, turn.flip_x, false};
  // Padding repeats the nearest tap, so that any tap may be read through.
  const int upright = std::min(std::max(at, 0), resized - 1);
  const int index = axis.flipped ? resized - 1 - upright : upright;
  return resampling.area_scale > 0 ? taps::area_tap(axis, index)
                                   : taps::linear_tap(axis, index, plan.placement.by_area);
}

}  // namespace penstock::kernels
