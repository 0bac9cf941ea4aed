#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/detect/detect.hpp"
#include "kernels/detect/turned_box.hpp"

// The arithmetic on one candidate or two, which is the same however the work is shared out.

namespace penstock::kernels {

PENSTOCK_TWIN float area_of(const Box& box) {
  return std::max(box.x2 - box.x1, 0.0F) * std::max(box.y2 - box.y1, 0.0F);
}

PENSTOCK_TWIN Box intersect(const Box& a, const Box& b) {
  return {std::max(a.x1, b.x1), std::max(a.y1, b.y1), std::min(a.x2, b.x2), std::min(a.y2, b.y2)};
}

/// To a tenth of a pixel, as it is reported. Adding 0 makes 0 of -0.
PENSTOCK_TWIN float tidy(float place) {
  return std::round(place * 10) / 10 + 0.0F;
}

/// As it is reported: cut to what was shown.
PENSTOCK_TWIN Box visible_part(const Box& box, const DetectSource& source) {
  const Box cut = intersect(box, source.shown);
  return {tidy(cut.x1), tidy(cut.y1), tidy(cut.x2), tidy(cut.y2)};
}

/// In the picture's pixels.
PENSTOCK_TWIN TurnedBox turned_box(const Head& head, const float* row, int candidate) {
  const Scores n = head.box.of(row, candidate);
  return {n[0], n[1], n[2], n[3], head.angle.of(row, candidate)[0]};
}

PENSTOCK_TWIN bool suppresses(const Detection& better, const Detection& other, float iou) {
  if (better.label != other.label) return false;
  const float shared = area_of(intersect(better.box, other.box));
  return shared > iou * (area_of(better.box) + area_of(other.box) - shared) && iou < 1;
}

/// The same for a head with an `angle`.
PENSTOCK_TWIN bool suppresses_turned(const Head& head, const DetectEntry& entry,
                                     const Detection& better, const Detection& other) {
  const float iou = entry.source.iou;
  if (better.label != other.label || iou >= 1) return false;
  if (area_of(intersect(better.box, other.box)) == 0) return false;
  const TurnedBox a = turned_box(head, entry.row, better.candidate);
  const TurnedBox b = turned_box(head, entry.row, other.candidate);
  const float shared = shared_area(a, b);
  return shared > iou * (a.width * a.height + b.width * b.height - shared);
}

/// A total order, so that equal scores come out the same way on any device.
PENSTOCK_TWIN bool is_better(const Detection& a, const Detection& b) {
  if (a.score != b.score) return a.score > b.score;
  if (a.label != b.label) return a.label < b.label;
  if (a.box.y1 != b.box.y1) return a.box.y1 < b.box.y1;
  if (a.box.x1 != b.box.x1) return a.box.x1 < b.box.x1;
  if (a.box.y2 != b.box.y2) return a.box.y2 < b.box.y2;
  return a.box.x2 != b.box.x2 ? a.box.x2 < b.box.x2 : a.candidate < b.candidate;
}

/// Sets the score and the label. Returns whether they are good enough and wanted.
PENSTOCK_TWIN bool read_class(const Head& head, const DetectEntry& entry, int candidate,
                              Detection& found) {
  const Scores scores = head.scores.of(entry.row, candidate);
  float best = -INFINITY;
  found.label = -1;
  found.candidate = candidate;
  PENSTOCK_UNROLL_SOME
  for (int label = 0; label < head.classes; ++label) {
    if (const float value = scores[head.first_class + label]; value > best) {
      best = value;
      found.label = label;
    }
  }
  if (found.label < 0) return false;
  found.score = Scorer(scores, head.activation)(best);
  if (head.objectness.count > 0) {
    const float objectness = head.objectness.of(entry.row, candidate)[0];
    found.score *= head.activation == Activation::sigmoid ? logistic(objectness) : objectness;
  }
  // A model pads its list with scores of 0 or classes of -1.
  const DetectSource& source = entry.source;
  if (!std::isfinite(found.score) || found.score <= 0 || found.score < source.min_score) {
    return false;
  }
  if (head.label.count > 0) {
    constexpr float kLargestExact = 1 << 24;
    const float label = std::round(head.label.of(entry.row, candidate)[0]);
    if (!(label >= 0 && label <= kLargestExact)) return false;
    found.label = static_cast<int>(label);
  }
  return source.flags == 0 || (found.label < source.flags && source.wanted[found.label] != 0);
}

PENSTOCK_TWIN Box box_around(float x, float y, float width, float height) {
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

PENSTOCK_TWIN Box box_on_grid(const Head& head, const Scores& n, int candidate) {
  int side = 8;
  for (int cells = 0; side < 64; side *= 2, candidate -= cells) {
    cells = (head.width / side) * (head.height / side);
    if (candidate < cells) break;
  }
  const int column = candidate % (head.width / side);
  const int row = candidate / (head.width / side);
  const auto cell = static_cast<float>(side);
  return box_around((n[0] + static_cast<float>(column)) * cell,
                    (n[1] + static_cast<float>(row)) * cell, std::exp(n[2]) * cell,
                    std::exp(n[3]) * cell);
}

/// In the head's units. That of a turned box encloses it.
PENSTOCK_TWIN Box upright_box(const Head& head, const float* row, int candidate) {
  const Scores n = head.box.of(row, candidate);
  if (head.is_on_grid) return box_on_grid(head, n, candidate);
  if (!head.centred) return {n[0], n[1], n[2], n[3]};
  if (head.angle.count == 0 || n[2] <= 0 || n[3] <= 0) return box_around(n[0], n[1], n[2], n[3]);
  const float angle = head.angle.of(row, candidate)[0];
  const float cosine = std::abs(std::cos(angle));
  const float sine = std::abs(std::sin(angle));
  return box_around(n[0], n[1], n[2] * cosine + n[3] * sine, n[2] * sine + n[3] * cosine);
}

/// Sets the whole box, which is what suppression compares. Returns whether any of it was shown.
PENSTOCK_TWIN bool read_box(const Head& head, const DetectEntry& entry, int candidate,
                            Detection& found) {
  const Box box = upright_box(head, entry.row, candidate);
  const DetectSource& source = entry.source;
  const float scale_x = head.unit_x * source.scale_x;
  const float scale_y = head.unit_y * source.scale_y;
  found.box = {box.x1 * scale_x + source.offset_x, box.y1 * scale_y + source.offset_y,
               box.x2 * scale_x + source.offset_x, box.y2 * scale_y + source.offset_y};
  const Box& whole = found.box;
  return std::isfinite((whole.x2 - whole.x1) * (whole.y2 - whole.y1)) &&
         area_of(visible_part(whole, source)) > 0;
}

}  // namespace penstock::kernels
