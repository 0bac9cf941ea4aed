// What exporters write into their files.

#include "plugins/models/families/export.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <nlohmann/json.hpp>

#include "plugins/models/families/family.hpp"

namespace penstock {
namespace {

using nlohmann::json;

/// Of a key such as `imgsz`, whose value is a whole number or a list of them.
Dims sizes_in(const OnnxFile& file, const char* key) {
  constexpr std::int64_t kLargest = 1 << 16;
  const json value = json::parse(file.metadata(key), nullptr, false);
  Dims sizes;
  for (const json& size : value.is_array() ? value : json::array({value})) {
    if (!size.is_number_integer() || size < 1 || size > kLargest) return {};
    sizes.push_back(size);
  }
  return sizes;
}

bool has_nms_argument(const OnnxFile& file) {
  return file.metadata("args").find("'nms': True") != std::string::npos;
}

void read_ultralytics_task(const OnnxFile& file, Export& known) {
  const std::string task = file.metadata("task");
  using enum Export::Task;
  known.task = task == "detect"    ? boxes
               : task == "segment" ? masks
               : task == "pose"    ? keypoints
               : task == "obb"     ? turned_boxes
                                   : other;
  if (task == "classify") {
    known.diet.fit = Fitting::crop;
    known.diet.takes_any_fit = known.diet.by_area = true;
  }
  if (known.task != keypoints) return;
  const Dims shape = sizes_in(file, "kpt_shape");
  if (shape.size() != 2 || shape[1] < 2 || shape[1] > 3) {
    throw ModelError("its task is pose, but its metadata has no kpt_shape such as [17, 3]");
  }
  known.keypoints = static_cast<int>(shape[0]);
  known.keypoint_size = static_cast<int>(shape[1]);
}

std::optional<Export> by_ultralytics(const OnnxFile& file, const std::string& stated) {
  const Dims size = sizes_in(file, "imgsz");
  if (size.empty() || file.metadata("task").empty()) return std::nullopt;
  const std::string head = file.metadata("head");
  // Before there was `head`, only the model's name told, and its trainer may have chosen another.
  std::string name = head.empty() ? file.metadata("description") : head;
  name = name.substr(0, name.find(" model"));
  std::erase(name, '-');
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const bool is_yolo =
      !head.empty() || name.find("yolo") != std::string::npos || has_nms_argument(file);
  const Labels names = parse_names(file.metadata("names"));
  // No YOLO has a row of scores for each candidate, though one of six numbers may look like it.
  const Dims& output = file.output_dims();
  const bool has_score_rows = output.size() == 3 && names.size() != 2 &&
                              output[2] == 4 + std::ssize(names) && output[1] > output[2] &&
                              file.metadata("task") == "detect";
  const bool is_rt_detr = name.find("rtdetr") != std::string::npos ||
                          (!is_yolo && (has_score_rows || stated == "rt-detr"));

  const Family& family = family_named(is_rt_detr ? "rt-detr" : "yolov8");
  Export known{.family = &family, .diet = family.diet, .maker = "Ultralytics", .names = names};
  known.diet.height = size.front();
  known.diet.width = size.back();
  known.diet.by_area = false;
  read_ultralytics_task(file, known);
  const std::string version = file.metadata("version");
  if (!head.empty() || (!is_rt_detr && (is_yolo || !stated.empty()))) {
    known.six_columns = Export::SixColumns::score_and_class;
  } else if (is_rt_detr && version.starts_with("8.") && version < "8.4") {
    known.six_columns = Export::SixColumns::two_scores;
  }
  return known;
}

std::optional<Export> by_rf_detr(const OnnxFile& file, const std::string& /*stated*/) {
  const std::string text = file.metadata("rfdetr_inference");
  if (text.empty()) return std::nullopt;
  const Family& family = family_named("rf-detr");
  Export known{.family = &family, .diet = family.diet, .maker = "RF-DETR"};
  try {
    const json said = json::parse(text);
    const auto take = [&](const char* key, auto& value) {
      if (said.contains(key) && !said.at(key).is_null()) said.at(key).get_to(value);
    };
    std::string order;
    NamesByNumber by_number;
    take("means", known.diet.mean);
    take("stds", known.diet.deviation);
    take("pixel_scale", known.diet.scale);
    take("resize_antialias", known.diet.by_area);
    take("channel_order", order);
    take("class_names", known.names);
    take("class_id_to_name", by_number);
    if (order == "BGR") known.diet.color = Color::bgr;
    if (!by_number.empty()) known.names = labels_by_number(by_number);
  } catch (const json::exception& error) {
    throw ModelError(concat("its metadata rfdetr_inference cannot be read: ", error.what()));
  }
  return known;
}

constexpr std::array kExporters{by_ultralytics, by_rf_detr};

}  // namespace

std::optional<Export> identify(const OnnxFile& file, const std::string& family) {
  std::optional<Export> known;
  for (const auto read : kExporters) {
    if (!known) known = read(file, family);
  }
  if (known && !family.empty() && family != known->family->name) {
    throw SettingError("family",
                       concat("is \"", family, "\", but the file says that it is ", known->maker,
                              "'s, of the family \"", known->family->name, "\"; leave it out"));
  }
  if (!known && !family.empty()) {
    const Family& stated = family_named(family);
    known = {.family = &stated, .diet = stated.diet, .names = parse_names(file.metadata("names"))};
    // In any other family, six columns may hold the scores of two classes.
    if (family == "yolov8") known->six_columns = Export::SixColumns::score_and_class;
  }
  if (known) known->diet = known->diet.as_taken(file.input());
  return known;
}

std::size_t traced_batch(const OnnxFile& file) {
  if (!file.suppresses() && !has_nms_argument(file)) return 0;
  const Dims batch = sizes_in(file, "batch");
  return batch.empty() ? 1 : batch.front();
}

}  // namespace penstock
