#include "plugins/models/families/family.hpp"

#include <algorithm>

namespace penstock {
namespace {

const std::vector<Family>& families() {
  constexpr std::array kImageNetMean{0.485, 0.456, 0.406};
  constexpr std::array kImageNetDeviation{0.229, 0.224, 0.225};
  using namespace heads;
  static const std::vector<Family> kAll{
      {"yolov5", {.fit = Fitting::letterbox}, {yolov5_with_masks}},
      {"yolov8", {.fit = Fitting::letterbox}, {ultralytics_rows, ultralytics_columns}},
      {"yolox", {.fit = Fitting::corner, .color = Color::bgr, .scale = 1}, {yolox}},
      {"yolo-nas", {.fit = Fitting::letterbox}, {lists, corners_and_scores}},
      {"rt-detr", {.by_area = true}, {lists, sigmoid_logits, rt_detr_rows}},
      // It is trained on stretched pictures, and its makers' example pads them.
      {"d-fine", {.takes_any_fit = true, .by_area = true}, {lists, sigmoid_logits}},
      {"rf-detr", {.mean = kImageNetMean, .deviation = kImageNetDeviation}, {rf_detr}},
      // Its makers keep a frame's proportions. This is the size that they give one of 16:9.
      {"detr",
       {.width = 1333,
        .height = 750,
        .takes_any_fit = true,
        .by_area = true,
        .mean = kImageNetMean,
        .deviation = kImageNetDeviation},
       {detr_logits}},
  };
  return kAll;
}

}  // namespace

const Family& family_named(std::string_view name) {
  return *std::ranges::find(families(), name, &Family::name);
}

Param family_param() {
  std::vector<std::string> names;
  for (const Family& family : families()) names.emplace_back(family.name);
  return Param::choice("family",
                       "The kind of detector, which tells what it is fed and how its outputs read. "
                       "By default, what the file says.",
                       names);
}

}  // namespace penstock
