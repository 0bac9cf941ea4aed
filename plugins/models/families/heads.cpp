#include "plugins/models/families/heads.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "plugins/models/families/export.hpp"

namespace penstock::heads {
namespace {

using kernels::Activation;
using kernels::Columns;
using kernels::Head;
using Task = Export::Task;
using SixColumns = Export::SixColumns;

int first_float(const Tensor& tensor) {
  return static_cast<int>(tensor.offset_bytes / sizeof(float));
}

bool is_named(const Tensor& tensor, std::string_view part) {
  return tensor.name.find(part) != std::string::npos;
}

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
  float blank_peak = 0;
};

std::vector<Matrix> matrices_of(const Shape& outputs) {
  std::vector<Matrix> matrices;
  for (const Tensor& tensor : outputs.tensors) {
    if (tensor.dims.size() != 2) continue;
    const auto columns = static_cast<int>(tensor.dims[1]);
    matrices.push_back({.offset = first_float(tensor),
                        .rows = static_cast<int>(tensor.dims[0]),
                        .columns = columns,
                        .row_step = columns,
                        .is_named_box = is_named(tensor, "box") || tensor.name == "dets",
                        .blank_peak = tensor.blank_peak});
  }
  return matrices;
}

/// It has no columns if there is none.
Matrix first_matrix(const Shape& outputs) {
  const std::vector<Matrix> matrices = matrices_of(outputs);
  return matrices.empty() ? Matrix() : matrices.front();
}

/// A box's centre and size, and then scores from the column `first_score` on.
std::optional<HeadForm> joined(const Matrix& matrix, int first_score, std::string_view format) {
  if (matrix.columns <= first_score || matrix.seems_transposed()) return std::nullopt;
  return HeadForm{{.candidates = matrix.rows,
                   .box = matrix.slice(0, 4),
                   .centred = true,
                   .scores = matrix.slice(first_score)},
                  format};
}

/// A box's corners, a score and a class.
HeadForm classed(const Matrix& matrix) {
  return {{.candidates = matrix.rows,
           .box = matrix.slice(0, 4),
           .scores = matrix.slice(4, 1),
           .label = matrix.slice(5, 1)},
          "boxes"};
}

/// Boxes in one output and scores in another. If both have four columns and neither's name tells,
/// the scores are the first, as they are in most exports.
std::optional<HeadForm> separate(const Shape& outputs, std::string_view format) {
  const std::vector<Matrix> matrices = matrices_of(outputs);
  const Matrix* boxes = nullptr;
  for (const Matrix& matrix : matrices) {
    if (matrix.columns == 4 && !(boxes && boxes->is_named_box)) boxes = &matrix;
  }
  for (const Matrix& scores : matrices) {
    if (!boxes || &scores == boxes || scores.rows != boxes->rows) continue;
    return HeadForm{{.candidates = scores.rows, .box = boxes->slice(0), .scores = scores.slice(0)},
                    format};
  }
  return std::nullopt;
}

/// A YOLO that also gives masks or keypoints has those after the classes that it names.
std::optional<HeadForm> named_only(std::optional<HeadForm> form, const Shape& outputs) {
  if (form && !outputs.labels.empty()) {
    int& count = form->head.scores.count;
    count = std::min(count, static_cast<int>(outputs.labels.size()));
  }
  return form;
}

const Tensor* prototypes_of(const Shape& outputs) {
  const auto found = std::ranges::find(outputs.tensors, 3U,
                                       [](const Tensor& tensor) { return tensor.dims.size(); });
  return found == outputs.tensors.end() ? nullptr : &*found;
}

/// How many numbers a candidate has behind those of its box and class.
int detail_count(const Shape& outputs, const Export& known) {
  if (known.task == Task::turned_boxes) return 1;
  if (known.task == Task::keypoints) return known.keypoints * known.keypoint_size;
  const Tensor* prototypes = prototypes_of(outputs);
  return prototypes ? static_cast<int>(prototypes->dims[0]) : 0;
}

/// They are the matrix's last columns.
void add_details(Head& head, const Matrix& matrix, const Shape& outputs, const Export& known) {
  const int count = detail_count(outputs, known);
  if (count == 0) return;
  const Columns details = matrix.slice(matrix.columns - count);
  if (known.task == Task::turned_boxes) {
    head.angle = details;
    head.centred = true;
  } else if (known.task == Task::keypoints) {
    head.keypoints = details;
    head.keypoint_size = known.keypoint_size;
  } else if (const Tensor* planes = prototypes_of(outputs)) {
    head.mask_weights = details;
    head.prototypes = {first_float(*planes), static_cast<int>(planes->dims[2]),
                       static_cast<int>(planes->dims[1])};
  }
}

/// `form` has all that follows the box as scores.
std::optional<HeadForm> with_details(std::optional<HeadForm> form, const Matrix& matrix,
                                     const Shape& outputs, const Export& known) {
  if (!form) return form;
  const int classes = form->head.scores.count -= detail_count(outputs, known);
  if (classes < 1 || (!known.names.empty() && classes != std::ssize(known.names))) return {};
  add_details(form->head, matrix, outputs, known);
  return form;
}

/// Whether there is one candidate for each cell of 8, 16, 32 and perhaps 64 pixels.
bool is_by_cell(const Matrix& matrix, const Shape& outputs) {
  std::int64_t cells = 0;
  for (std::uint32_t side = 8; side <= 64; side *= 2) {
    cells += std::int64_t{outputs.width / side} * (outputs.height / side);
    if (side >= 32 && cells == matrix.rows) return true;
  }
  return false;
}

/// In pixels, the last cells' centres would be near the far edges, whatever the picture.
bool is_in_cells(const Matrix& matrix, const Shape& outputs) {
  return is_by_cell(matrix, outputs) &&
         2 * matrix.blank_peak < static_cast<float>(std::max(outputs.width, outputs.height));
}

std::optional<HeadForm> with_objectness(const Matrix& matrix) {
  std::optional<HeadForm> form = joined(matrix, 5, "yolov5");
  if (form) form->head.objectness = matrix.slice(4, 1);
  return form;
}

Columns list_named(const Shape& outputs, int length, std::initializer_list<const char*> parts) {
  for (const Tensor& tensor : outputs.tensors) {
    if (tensor.dims.size() != 1 || std::cmp_not_equal(tensor.dims[0], length)) continue;
    if (std::ranges::none_of(parts, [&](const char* part) { return is_named(tensor, part); }))
      continue;
    return {.first = first_float(tensor), .candidate_step = 1, .count = 1};
  }
  return {};
}

}  // namespace

std::optional<HeadForm> yolov8(const Shape& outputs, const Export& /*known*/) {
  return named_only(joined(first_matrix(outputs).transposed(), 4, "yolov8"), outputs);
}

std::optional<HeadForm> yolov5(const Shape& outputs, const Export& /*known*/) {
  const Matrix matrix = first_matrix(outputs);
  if (is_in_cells(matrix, outputs)) return std::nullopt;
  return named_only(with_objectness(matrix), outputs);
}

std::optional<HeadForm> boxes(const Shape& outputs, const Export& /*known*/) {
  const Matrix matrix = first_matrix(outputs);
  return matrix.columns == 6 ? std::optional(classed(matrix)) : std::nullopt;
}

std::optional<HeadForm> ssd(const Shape& outputs, const Export& /*known*/) {
  std::optional<HeadForm> form = separate(outputs, "ssd");
  if (!form) return form;
  form->in_fractions = true;
  if (form->head.scores.count > 1) form->head.first_class = 1;
  return form;
}

std::optional<HeadForm> detr(const Shape& outputs, const Export& known) {
  std::optional<HeadForm> form = detr_logits(outputs, known);
  if (!form) form = joined(first_matrix(outputs), 4, "detr");
  if (form) form->in_fractions = true;
  return form;
}

std::optional<HeadForm> ultralytics_columns(const Shape& outputs, const Export& known) {
  const Matrix matrix = first_matrix(outputs).transposed();
  // With no names to count, only the proportions tell which way it lies.
  if (known.names.empty() && matrix.rows < matrix.columns) return std::nullopt;
  return with_details(joined(matrix, 4, "yolov8"), matrix, outputs, known);
}

std::optional<HeadForm> ultralytics_rows(const Shape& outputs, const Export& known) {
  const Matrix matrix = first_matrix(outputs);
  const bool may_be_scores = known.six_columns != SixColumns::score_and_class &&
                             known.task == Task::boxes && known.names.size() == 2;
  // What is left after suppression is far less than a row for each cell, or for each of its
  // anchors.
  const bool is_raw = is_by_cell(matrix, outputs) || is_by_cell({.rows = matrix.rows / 3}, outputs);
  if (is_raw || may_be_scores || matrix.columns != 6 + detail_count(outputs, known))
    return std::nullopt;
  HeadForm form = classed(matrix);
  form.is_distinct = true;
  add_details(form.head, matrix, outputs, known);
  return form;
}

std::optional<HeadForm> rt_detr_rows(const Shape& outputs, const Export& known) {
  const Matrix matrix = first_matrix(outputs);
  std::optional<HeadForm> form = joined(matrix, 4, "detr");
  if (!form) return form;
  if (matrix.columns == 6 && known.six_columns != SixColumns::two_scores) {
    const bool may_be_scores = known.names.empty() || known.names.size() == 2;
    if (may_be_scores && known.six_columns == SixColumns::unknown) return std::nullopt;
    form->head = classed(matrix).head;
    form->head.centred = true;
  }
  form->in_fractions = form->is_distinct = true;
  return form;
}

std::optional<HeadForm> yolov5_with_masks(const Shape& outputs, const Export& known) {
  const Matrix matrix = first_matrix(outputs);
  if (is_in_cells(matrix, outputs)) return std::nullopt;
  return with_details(with_objectness(matrix), matrix, outputs, known);
}

std::optional<HeadForm> yolox(const Shape& outputs, const Export& /*known*/) {
  const Matrix matrix = first_matrix(outputs);
  if (!is_by_cell(matrix, outputs)) return std::nullopt;
  std::optional<HeadForm> form = with_objectness(matrix);
  if (form && is_in_cells(matrix, outputs)) {
    form->head.is_on_grid = true;
    form->format = "";
  }
  return form;
}

std::optional<HeadForm> lists(const Shape& outputs, const Export& /*known*/) {
  for (const Matrix& matrix : matrices_of(outputs)) {
    const Head head{.candidates = matrix.rows,
                    .box = matrix.slice(0),
                    .scores = list_named(outputs, matrix.rows, {"score"}),
                    .label = list_named(outputs, matrix.rows, {"label", "class"})};
    if (matrix.columns == 4 && head.scores.count > 0 && head.label.count > 0) {
      return HeadForm{.head = head, .is_distinct = true};
    }
  }
  return std::nullopt;
}

std::optional<HeadForm> corners_and_scores(const Shape& outputs, const Export& /*known*/) {
  const std::vector<Matrix> both = matrices_of(outputs);
  if (both.size() != 2 || both[0].columns != 4 || both[0].rows != both[1].rows) return {};
  return HeadForm{
      {.candidates = both[0].rows, .box = both[0].slice(0), .scores = both[1].slice(0)}};
}

std::optional<HeadForm> detr_logits(const Shape& outputs, const Export& /*known*/) {
  std::optional<HeadForm> form = separate(outputs, "detr");
  if (!form) return form;
  form->head.centred = form->in_fractions = form->is_distinct = true;
  form->head.activation = Activation::automatic;
  return form;
}

std::optional<HeadForm> sigmoid_logits(const Shape& outputs, const Export& known) {
  std::optional<HeadForm> form = detr_logits(outputs, known);
  if (form) form->head.activation = Activation::sigmoid;
  return form;
}

std::optional<HeadForm> rf_detr(const Shape& outputs, const Export& known) {
  std::optional<HeadForm> form = sigmoid_logits(outputs, known);
  if (form) form->has_spare_scores = true;
  return form;
}

}  // namespace penstock::heads
