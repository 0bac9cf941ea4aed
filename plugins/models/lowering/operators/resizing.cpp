// Resizing, one axis at a time.

#include <algorithm>
#include <cmath>

#include "plugins/models/lowering/operators/operators.hpp"

namespace penstock::lowering {
namespace {

/// For each place of the result along one axis: where it is taken from.
struct Sampling {
  std::vector<float> picks;
  std::vector<float> next_picks;  ///< These two are empty for the nearest.
  std::vector<float> shares;
};

/// In floats, as ONNX Runtime has it, since a tie decides which number is taken.
float source_of(const std::string& mode, float at, float scale, float from, float to) {
  if (mode == "asymmetric") return at / scale;
  if (mode == "align_corners") return to == 1 ? 0 : at * (from - 1) / (to - 1);
  if (mode == "tf_half_pixel_for_nn") return (at + 0.5F) / scale;
  require(mode == "half_pixel" || mode == "pytorch_half_pixel", "with such coordinates");
  return mode != "half_pixel" && to == 1 ? 0 : (at + 0.5F) / scale - 0.5F;
}

float rounded(const std::string& mode, float at) {
  if (mode == "floor") return std::floor(at);
  if (mode == "ceil") return std::ceil(at);
  return mode == "round_prefer_ceil" ? std::floor(at + 0.5F) : std::ceil(at - 0.5F);
}

Sampling sampling_of(const Node& node, bool is_old, float scale, std::int64_t from,
                     std::int64_t to) {
  const std::string mode = node.text("mode", "nearest");
  require(mode == "nearest" || mode == "linear", "that is cubic");
  const std::string coordinates =
      is_old ? "asymmetric" : node.text("coordinate_transformation_mode", "half_pixel");
  const std::string rounding =
      is_old ? (scale < 1 ? "ceil" : "floor") : node.text("nearest_mode", "round_prefer_floor");
  const auto last = static_cast<float>(from - 1);
  Sampling sampling;
  for (std::int64_t place = 0; place < to; ++place) {
    const float at = std::clamp(
        source_of(coordinates, static_cast<float>(place), scale, last + 1, static_cast<float>(to)),
        0.0F, last);
    sampling.picks.push_back(mode == "nearest" ? rounded(rounding, at) : std::floor(at));
    if (mode == "nearest") continue;
    sampling.next_picks.push_back(std::min(std::floor(at) + 1, last));
    sampling.shares.push_back(at - std::floor(at));
  }
  return sampling;
}

bool only_repeats(const Sampling& sampling, std::int64_t from) {
  const auto to = std::ssize(sampling.picks);
  if (!sampling.next_picks.empty() || to % from != 0) return false;
  for (std::int64_t place = 0; place < to; ++place) {
    if (static_cast<std::int64_t>(sampling.picks[place]) != place / (to / from)) return false;
  }
  return true;
}

/// Each axis is followed by one with a step of 0, so that one copy serves all of them.
View repeated(Lowerer& lowerer, const View& view, const Dims& dims) {
  if (dims == view.dims) return view;
  View spread{view.buffer, view.offset};
  for (int axis = 0; axis < view.rank(); ++axis) {
    spread.dims.insert(spread.dims.end(), {view.dims[axis], dims[axis] / view.dims[axis]});
    spread.steps.insert(spread.steps.end(), {view.steps[axis], 0});
  }
  View to = lowerer.builder.add(dims, view.order(), lowerer.builder.buffer_of(view).is_half);
  lowerer.builder.write({{spread}}, *to.reshaped(spread.dims));
  return to;
}

void lower_resize(Lowerer& lowerer, const Node& node) {
  require(is_real(lowerer.input(node, 0).type), "on integers");
  require(node.integer("antialias", 0) == 0 && !node.attributes.contains("axes") &&
              node.text("keep_aspect_ratio_policy", "stretch") == "stretch",
          "with such parameters");
  const bool is_old = lowerer.opset() < 11;
  const std::size_t scales_at = is_old ? 1 : 2;
  std::vector<float> scales = node.has(scales_at) ? lowerer.constant(node, scales_at).floats()
                                                  : node.get("scales", std::vector<float>());
  View view = lowerer.view(node, 0);
  Dims dims = scales.empty() ? lowerer.constant(node, 3).integers() : Dims();
  for (int axis = 0; axis < view.rank(); ++axis) {
    const auto from = static_cast<float>(view.dims[axis]);
    if (std::ssize(dims) == axis) dims.push_back(static_cast<std::int64_t>(from * scales.at(axis)));
    if (std::ssize(scales) == axis) scales.push_back(static_cast<float>(dims.at(axis)) / from);
  }
  require(count_of(dims) > 0, "with an empty result");
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (scales[axis] == 1) continue;
    const Sampling taken = sampling_of(node, is_old, scales[axis], view.dims[axis], dims[axis]);
    if (only_repeats(taken, view.dims[axis])) continue;
    view = picked(lowerer, view, axis, taken.picks, taken.next_picks, taken.shares);
  }
  lowerer.set(node, repeated(lowerer, view, dims));
}

}  // namespace

void add_resizing(Operators& all) {
  all["Resize"] = all["Upsample"] = lower_resize;
}

}  // namespace penstock::lowering
