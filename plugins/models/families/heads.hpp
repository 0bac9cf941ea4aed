#pragma once

#include <optional>
#include <string_view>

#include "kernels/detect/detect.hpp"
#include "pipeline/api/shape.hpp"

// The forms that detectors' outputs have. Each reader gives nothing if they are not of its form.

namespace penstock {

struct Export;

struct HeadForm {
  /// Its `classes` are not set yet. Its activation is `automatic` for logits that may end in "no
  /// object".
  kernels::Head head;
  std::string_view format;  ///< The `format` that reads its boxes too, if any does.
  bool in_fractions = false;
  /// It gives each object once, by suppression of its own or by its training.
  bool is_distinct = false;
  /// Scores past those that have names are of no class.
  bool has_spare_scores = false;
};

namespace heads {

/// `known` is empty for a model that has only a `format`.
using Reader = std::optional<HeadForm> (*)(const Shape& outputs, const Export& known);

// Those of the formats.
std::optional<HeadForm> yolov8(const Shape& outputs, const Export& known);
std::optional<HeadForm> yolov5(const Shape& outputs, const Export& known);
std::optional<HeadForm> boxes(const Shape& outputs, const Export& known);
std::optional<HeadForm> ssd(const Shape& outputs, const Export& known);
std::optional<HeadForm> detr(const Shape& outputs, const Export& known);

/// [4 + classes + more, N], where more are keypoints, the weights of masks or an angle.
std::optional<HeadForm> ultralytics_columns(const Shape& outputs, const Export& known);
/// [N, 6 + more], after suppression: a box, a score and a class.
std::optional<HeadForm> ultralytics_rows(const Shape& outputs, const Export& known);
/// [N, 4 + classes] or [N, 6], with a centre and size in fractions.
std::optional<HeadForm> rt_detr_rows(const Shape& outputs, const Export& known);
/// [N, 5 + classes], and then the weights of masks if it has prototypes.
std::optional<HeadForm> yolov5_with_masks(const Shape& outputs, const Export& known);
/// [N, 5 + classes] with a candidate for each cell, whose box is in cells or in pixels.
std::optional<HeadForm> yolox(const Shape& outputs, const Export& known);
/// [N, 4] of corners in pixels, [N] of scores and [N] of classes.
std::optional<HeadForm> lists(const Shape& outputs, const Export& known);
/// [N, 4] of corners in pixels, and [N, classes].
std::optional<HeadForm> corners_and_scores(const Shape& outputs, const Export& known);
/// [N, 4] with a centre and size in fractions, and logits: for a softmax or a sigmoid...
std::optional<HeadForm> detr_logits(const Shape& outputs, const Export& known);
/// ...for a sigmoid...
std::optional<HeadForm> sigmoid_logits(const Shape& outputs, const Export& known);
/// ...and with more of them than there are classes.
std::optional<HeadForm> rf_detr(const Shape& outputs, const Export& known);

}  // namespace heads
}  // namespace penstock
