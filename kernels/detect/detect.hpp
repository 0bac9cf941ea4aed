#pragma once

#include <array>
#include <cstdint>

#include "kernels/detect/scores.hpp"

namespace penstock::kernels {

inline constexpr int kMaxDetections = 300;

struct Box {
  float x1 = 0;
  float y1 = 0;
  float x2 = 0;
  float y2 = 0;
};

struct Detection {
  Box box;  ///< In the source's pixels.
  float score = 0;
  int label = 0;
  int candidate = 0;
};

/// Where each candidate has some of its numbers in a row of a model's outputs. It counts floats.
struct Columns {
  PENSTOCK_TWIN Scores of(const float* row, int candidate) const {
    return {row + first + candidate * candidate_step, step, count};
  }

  int first = 0;
  int candidate_step = 0;
  int step = 1;
  int count = 0;
};

/// Planes in a row of a model's outputs that cover its picture. A mask is where they add up to over
/// 0, each times a candidate's weight for it.
struct Prototypes {
  int first = 0;
  int width = 0;
  int height = 0;
};

/// How a detector lays out its outputs.
struct Head {
  int candidates = 0;
  int width = 0;  ///< Of the picture. Only `is_on_grid` and masks need these.
  int height = 0;
  Columns box;
  bool centred = false;  ///< A box is its centre and size, not its corners.
  float unit_x = 1;      ///< What 1 is in a box, in the picture's pixels.
  float unit_y = 1;
  /// There is a candidate for each cell of 8 pixels, then of 16, and so on. It has its centre in
  /// cells from its own, and the logarithm of its size in cells.
  bool is_on_grid = false;
  Columns scores;
  /// The scores that are of objects, not of the background.
  int first_class = 0;
  int classes = 0;
  Activation activation = Activation::none;
  Columns objectness;  ///< If there is one, it multiplies the score.
  Columns label;       ///< If there is one, it is the class, and there is one score.

  // A head has at most one of these three. Their boxes are in the picture's pixels.
  Columns angle;      ///< Of a centred box: radians, clockwise on the screen.
  Columns keypoints;  ///< Each is x, y and, if `keypoint_size` is 3, a score.
  int keypoint_size = 3;
  Columns mask_weights;
  Prototypes prototypes;
};

/// What differs from source to source.
struct DetectSource {
  /// A picture's x is x * scale_x + offset_x in the source.
  float scale_x = 1;
  float scale_y = 1;
  float offset_x = 0;
  float offset_y = 0;
  Box shown;  ///< The part of the source that the picture shows. Boxes are cut to it.
  float min_score = 0;
  float iou = 1;
  const std::uint8_t* wanted = nullptr;  ///< A flag for each of the first `flags` labels.
  int flags = 0;                         ///< 0 if all are wanted.
};

struct DetectResult {
  int count = 0;
  int omitted = 0;  ///< Candidates that none of `objects` suppresses, and that found no room.
  std::array<Detection, kMaxDetections> objects;  ///< Best first.
};

struct DetectEntry {
  const float* row = nullptr;
  Detection* scratch = nullptr;    ///< Room for all the candidates.
  DetectResult* result = nullptr;  ///< With room behind it for the head's `Details`.
  DetectSource source;
};

/// Gives each candidate its best class, and keeps those that no better one of that class overlaps.
/// Turned boxes overlap by their own areas. One with a box or a score that is not finite is no
/// candidate.
struct DetectArgs {
  Table<DetectEntry> table;
  Head head;
};

void detect_cpu(const DetectArgs& args);
void detect_cuda(const DetectArgs& args, CUstream_st* stream);

}  // namespace penstock::kernels
