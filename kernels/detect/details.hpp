#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "kernels/detect/candidate.hpp"

// What the objects that are kept have beside a box: keypoints, corners or a mask.

namespace penstock::kernels {

/// In the source's pixels.
struct Keypoint {
  float x;
  float y;
  float score;
};

/// The cells of the prototypes that an object's box touches, and where its bits are.
struct MaskPlace {
  PENSTOCK_TWIN int row_bytes() const { return divide_up(columns, 8); }

  int left;
  int top;
  int step;     ///< The side of the square of cells that a bit stands for.
  int columns;  ///< Of bits. The lowest of a byte is the leftmost.
  int rows;
  int first_byte;
};

/// Lies behind a `DetectResult`: a place for each mask and then their bits, or else each object's
/// points. A turned box has its four corners as points.
class Details {
 public:
  /// There is room for masks that cover the picture this many times. More than that are coarser.
  static constexpr int kMaskPictures = 16;

  PENSTOCK_TWIN explicit Details(const Head& head)
      : points_each_(head.angle.count > 0 ? 4 : head.keypoints.count / head.keypoint_size),
        mask_bytes_(head.mask_weights.count == 0 ? 0
                                                 : kMaskPictures * head.prototypes.height *
                                                           divide_up(head.prototypes.width, 8) +
                                                       kMaxDetections) {}

  PENSTOCK_TWIN int points_each() const { return points_each_; }
  /// Even at a byte for each object, which is the least, all fit.
  PENSTOCK_TWIN int mask_bytes() const { return mask_bytes_; }
  /// A multiple of 4.
  std::size_t bytes() const {
    if (mask_bytes_ > 0) return kMaxDetections * sizeof(MaskPlace) + mask_bytes_;
    return kMaxDetections * sizeof(Keypoint) * points_each_;
  }

  PENSTOCK_TWIN Keypoint* points(const DetectResult& result, int object) const {
    return reinterpret_cast<Keypoint*>(start(result)) + std::ptrdiff_t{object} * points_each_;
  }
  PENSTOCK_TWIN static MaskPlace* places(const DetectResult& result) {
    return reinterpret_cast<MaskPlace*>(start(result));
  }
  PENSTOCK_TWIN static std::uint8_t* bits(const DetectResult& result, const MaskPlace& place) {
    return start(result) + kMaxDetections * sizeof(MaskPlace) + place.first_byte;
  }

 private:
  PENSTOCK_TWIN static std::uint8_t* start(const DetectResult& result) {
    return reinterpret_cast<std::uint8_t*>(const_cast<DetectResult*>(&result) + 1);
  }

  int points_each_;
  int mask_bytes_;
};

/// A cell's width and height in the source's pixels.
PENSTOCK_TWIN Corner cell_size(const Head& head, const DetectSource& source) {
  return {
      source.scale_x * static_cast<float>(head.width) / static_cast<float>(head.prototypes.width),
      source.scale_y * static_cast<float>(head.height) /
          static_cast<float>(head.prototypes.height)};
}

PENSTOCK_TWIN MaskPlace place_for(const Head& head, const DetectSource& source, const Box& box,
                                  int step) {
  const Corner cell = cell_size(head, source);
  const auto within = [](float cells, int least, int most) {
    return std::min(std::max(static_cast<int>(cells), least), most);
  };
  const int width = head.prototypes.width;
  const int height = head.prototypes.height;
  const int left = within(std::floor((box.x1 - source.offset_x) / cell.x), 0, width - 1);
  const int top = within(std::floor((box.y1 - source.offset_y) / cell.y), 0, height - 1);
  const int right = within(std::ceil((box.x2 - source.offset_x) / cell.x), left + 1, width);
  const int bottom = within(std::ceil((box.y2 - source.offset_y) / cell.y), top + 1, height);
  return {left, top, step, divide_up(right - left, step), divide_up(bottom - top, step), 0};
}

/// Once for an item, after suppression and before `describe`.
PENSTOCK_TWIN void place_masks(const Head& head, const DetectEntry& entry) {
  const DetectResult& result = *entry.result;
  const int room = Details(head).mask_bytes();
  for (int step = 1;; ++step) {
    int used = 0;
    for (int object = 0; object < result.count && used <= room; ++object) {
      MaskPlace place = place_for(head, entry.source, result.objects[object].box, step);
      place.first_byte = used;
      used += place.rows * place.row_bytes();
      Details::places(result)[object] = place;
    }
    if (used <= room) return;
  }
}

PENSTOCK_TWIN std::uint8_t mask_byte(const Head& head, const float* row, int candidate,
                                     const MaskPlace& place, int index) {
  const auto [first, width, height] = head.prototypes;
  const Scores weights = head.mask_weights.of(row, candidate);
  const auto middle = [&](int start, int bit, int cells) {
    return std::min(start + bit * place.step + place.step / 2, cells - 1);
  };
  const int y = middle(place.top, index / place.row_bytes(), height);
  const int first_column = index % place.row_bytes() * 8;
  std::array<float, 8> sums{};
  for (int plane = 0; plane < weights.count; ++plane) {
    const float weight = weights[plane];
    const int line = first + (plane * height + y) * width;
    PENSTOCK_UNROLL
    for (int bit = 0; bit < 8; ++bit) {
      sums[bit] += weight * row[line + middle(place.left, first_column + bit, width)];
    }
  }
  int byte = 0;
  PENSTOCK_UNROLL
  for (int bit = 0; bit < 8; ++bit) byte |= sums[bit] > 0 ? 1 << bit : 0;
  return static_cast<std::uint8_t>(byte);
}

/// A keypoint is moved into what was shown, and one that is no number has a score of 0. A corner
/// stays, so that the four remain a rectangle.
PENSTOCK_TWIN Keypoint point_of(const Head& head, const DetectEntry& entry, int candidate,
                                int index) {
  const DetectSource& source = entry.source;
  const auto x_of = [&](float x) { return x * source.scale_x + source.offset_x; };
  const auto y_of = [&](float y) { return y * source.scale_y + source.offset_y; };
  if (head.angle.count > 0) {
    const Corner corner = turned_box(head, entry.row, candidate).corner(index);
    return {tidy(x_of(corner.x)), tidy(y_of(corner.y)), 1};
  }
  const Scores n = head.keypoints.of(entry.row, candidate);
  const int at = index * head.keypoint_size;
  const float score = head.keypoint_size > 2 ? n[at + 2] : 1;
  const Box& shown = source.shown;
  return {tidy(std::fmin(std::fmax(x_of(n[at]), shown.x1), shown.x2)),
          tidy(std::fmin(std::fmax(y_of(n[at + 1]), shown.y1), shown.y2)),
          std::isfinite(n[at] + n[at + 1] + score) ? score : 0};
}

/// Writes every `stride`th point or byte of one object, from the `first`.
PENSTOCK_TWIN void describe(const Head& head, const DetectEntry& entry, int object, int first,
                            int stride) {
  const Details details(head);
  const DetectResult& result = *entry.result;
  const int candidate = result.objects[object].candidate;
  for (int index = first; index < details.points_each(); index += stride) {
    details.points(result, object)[index] = point_of(head, entry, candidate, index);
  }
  if (details.mask_bytes() == 0) return;
  const MaskPlace place = Details::places(result)[object];
  for (int index = first; index < place.rows * place.row_bytes(); index += stride) {
    Details::bits(result, place)[index] = mask_byte(head, entry.row, candidate, place, index);
  }
}

}  // namespace penstock::kernels
