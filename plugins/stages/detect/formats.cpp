#include "plugins/stages/detect/formats.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "pipeline/api/log.hpp"
#include "plugins/stages/infer/tensors.hpp"

namespace penstock {
namespace {

using kernels::Activation;
using kernels::Columns;
using kernels::Head;

/// An output with a row for each candidate.
struct Matrix {
  /// The columns from `first` on; by default, all of them.
  Columns slice(int first, int count = 0) const {
    return {.first = offset + first * column_step,
            .candidate_step = row_step,
            .step = column_step,
            .count = count > 0 ? count : columns - first};
  }
  Matrix transposed() const { return {offset, columns, rows, column_step, row_step}; }

  /// No detector has this many classes for so few candidates: the matrix lies the other way.
  bool seems_transposed() const {
    return (rows < 100 && columns >= 100) || (columns > 1000 && columns > 8 * rows);
  }

  int offset = 0;
  int rows = 0;
  int columns = 0;
  int row_step = 0;
  int column_step = 1;
  bool is_named_box = false;
};

using Matrices = std::vector<Matrix>;

Matrices matrices_of(const Shape& input) {
  Matrices matrices;
  for (const Tensor& tensor : input.tensors) {
    if (tensor.dims.size() != 2) continue;
    const auto columns = static_cast<int>(tensor.dims[1]);
    matrices.push_back({.offset = static_cast<int>(tensor.offset_bytes / sizeof(float)),
                        .rows = static_cast<int>(tensor.dims[0]),
                        .columns = columns,
                        .row_step = columns,
                        .is_named_box = tensor.name.find("box") != std::string::npos});
  }
  return matrices;
}

/// A box's centre and size, and then scores from the column `first_score` on.
std::optional<Head> joined(const Matrix& matrix, int first_score) {
  if (matrix.columns <= first_score || matrix.seems_transposed()) return std::nullopt;
  return Head{.candidates = matrix.rows,
              .box = matrix.slice(0, 4),
              .centred = true,
              .scores = matrix.slice(first_score)};
}

/// Boxes in one output and scores in another. If both have four columns and neither's name tells,
/// the scores are the first, as they are in most exports.
std::optional<Head> separate(const Matrices& matrices) {
  const Matrix* boxes = nullptr;
  for (const Matrix& matrix : matrices) {
    if (matrix.columns == 4 && !(boxes && boxes->is_named_box)) boxes = &matrix;
  }
  for (const Matrix& scores : matrices) {
    if (!boxes || &scores == boxes || scores.rows != boxes->rows) continue;
    return Head{.candidates = scores.rows, .box = boxes->slice(0), .scores = scores.slice(0)};
  }
  return std::nullopt;
}

std::optional<Head> yolov8(const Matrices& matrices) {
  return joined(matrices.front().transposed(), 4);
}

std::optional<Head> yolov5(const Matrices& matrices) {
  std::optional<Head> head = joined(matrices.front(), 5);
  if (head) head->objectness = matrices.front().slice(4, 1);
  return head;
}

std::optional<Head> boxes(const Matrices& matrices) {
  const Matrix& matrix = matrices.front();
  if (matrix.columns != 6) return std::nullopt;
  return Head{.candidates = matrix.rows,
              .box = matrix.slice(0, 4),
              .scores = matrix.slice(4, 1),
              .label = matrix.slice(5, 1)};
}

std::optional<Head> ssd(const Matrices& matrices) {
  std::optional<Head> head = separate(matrices);
  if (head && head->scores.count > 1) head->first_class = 1;
  return head;
}

std::optional<Head> detr(const Matrices& matrices) {
  std::optional<Head> head = separate(matrices);
  if (!head) return joined(matrices.front(), 4);
  head->centred = true;
  head->activation = Activation::automatic;
  return head;
}

struct HeadFormat {
  const char* name;
  const char* outputs;
  bool in_fractions;
  std::optional<Head> (*read)(const Matrices&);
};

constexpr std::array<HeadFormat, 5> kFormats{{
    {"yolov8", "[B, 4 + classes, N]", false, yolov8},
    {"yolov5", "[B, N, 5 + classes]", false, yolov5},
    {"boxes", "[B, N, 6]", false, boxes},
    {"ssd", "[B, N, classes] and [B, N, 4]", true, ssd},
    {"detr", "[B, N, classes] and [B, N, 4], or [B, N, 4 + classes]", true, detr},
}};

Head head_of(const HeadFormat& format, const Shape& input) {
  const Matrices matrices = matrices_of(input);
  const auto read = [&](const HeadFormat& as) {
    return matrices.empty() ? std::nullopt : as.read(matrices);
  };
  if (const std::optional<Head> head = read(format)) return *head;
  std::string others;
  for (const HeadFormat& other : kFormats) {
    if (read(other)) others += concat(others.empty() ? "; try \"" : " or \"", other.name, '"');
  }
  throw SettingError("format", concat('"', format.name, "\" reads ", format.outputs,
                                      ", but the model gives ", describe(input), others));
}

/// Sets the activation, and which scores are of classes.
void choose_scores(Head& head, Activation chosen, std::size_t labels) {
  // Only DETR's logits come without one. The first DETR takes a softmax over one more than it has
  // classes, the last for "no object". Its successors take a sigmoid of each class.
  const bool is_detr = head.activation == Activation::automatic;
  if (chosen != Activation::automatic) {
    head.activation = chosen;
  } else if (is_detr) {
    const bool all_are_classes =
        head.scores.count == 1 || head.scores.count == std::int64_t(labels);
    head.activation = all_are_classes ? Activation::sigmoid : Activation::softmax;
  }
  const bool ends_in_nothing = is_detr && head.activation == Activation::softmax;
  head.classes = head.scores.count - head.first_class - (ends_in_nothing ? 1 : 0);
}

}  // namespace

Param format_param() {
  std::vector<std::string> names;
  for (const HeadFormat& format : kFormats) names.emplace_back(format.name);
  return Param::choice("format", "How the model's outputs hold boxes and scores.", names)
      .preset("yolov8");
}

HeadReading plan_decoding(const Setting& params, const Shape& input) {
  if (input.width == 0) {
    throw SettingError("inputs", "detect needs a model that reads pictures, not samples");
  }
  const HeadFormat& format =
      *std::ranges::find(kFormats, params["format"].text(), &HeadFormat::name);
  Head head = head_of(format, input);
  if (format.in_fractions) {
    head.unit_x = static_cast<float>(input.width);
    head.unit_y = static_cast<float>(input.height);
  }

  Labels labels = given_labels(params);
  const bool are_given = !labels.empty();
  if (!are_given) labels = input.labels;
  const bool is_named = !labels.empty();
  // A YOLO that also gives masks or keypoints has those after the classes that it names.
  if (const auto named = static_cast<int>(input.labels.size());
      named > 0 && params["format"].text().starts_with("yolo")) {
    head.scores.count = std::min(head.scores.count, named);
  }
  choose_scores(head, activation_of(params), labels.size());
  if (head.label.count > 0) return {head, labels, is_named};

  if (!is_named) labels = numbered_labels(head.scores.count);
  if (std::ssize(labels) == head.scores.count) {  // With any name for the background.
    labels.erase(labels.begin(), labels.begin() + head.first_class);
    labels.resize(head.classes);
  }
  if (std::ssize(labels) == head.classes) return {head, labels, is_named};
  throw SettingError(
      "labels", concat(are_given ? "has " : "is not set, and the model has ", labels.size(),
                       " names, but ", describe(input), " as format \"", format.name, "\" has ",
                       head.classes, head.classes == 1 ? " class" : " classes"));
}

}  // namespace penstock
