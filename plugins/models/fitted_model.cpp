#include "plugins/models/fitted_model.hpp"

#include <algorithm>
#include <cmath>

#include "pipeline/api/log.hpp"
#include "plugins/models/families/export.hpp"
#include "plugins/models/tensors.hpp"

namespace penstock {
namespace {

constexpr std::size_t kMaxFixedBatchBytes = std::size_t{1} << 30;
/// Of a row's outputs. Each lane keeps this for every row of its largest job.
constexpr std::size_t kMaxOutputBytes = std::size_t{256} << 20;

/// The sizes of one row. A model that takes one row at a time need not give a batch.
std::vector<std::uint32_t> row_dims(const Dims& dims, std::size_t rows) {
  const bool has_batch = !dims.empty() && dims.front() == static_cast<std::int64_t>(rows);
  if (!has_batch && rows > 1) {
    throw ModelError(concat("it gives ", describe(dims), " for a batch of ", rows));
  }
  return {dims.begin() + (has_batch ? 1 : 0), dims.end()};
}

const Model::Port& only_input_of(const Model& model) {
  const std::vector<Model::Port>& inputs = model.inputs();
  std::string names;
  for (const Model::Port& port : inputs) names += concat(names.empty() ? "" : ", ", port.name);
  if (inputs.size() != 1) {
    throw ModelError(concat("it has ", inputs.size(), " inputs (", names,
                            "); export it with one, beside any orig_target_sizes or pixel_mask"));
  }
  if (!inputs.front().is_of_numbers)
    throw ModelError("its input is not a tensor of f32, f16 or u8");
  return inputs.front();
}

float peak_of(const Model::Output& output, kernels::Number number, std::size_t count) {
  std::vector<float> row(count);
  to_floats(output.data, number, row);
  float peak = 0;
  for (const float value : row) peak = std::fmax(peak, std::abs(value));
  return peak;
}

}  // namespace

FittedModel::FittedModel(const std::string& path, int threads, const Shape& input)
    : file_(path),
      model_(file_.bytes(), threads),
      feed_(only_input_of(model_), input),
      fixed_batch_(std::max<std::int64_t>(model_.inputs().front().dims.front(), 0)) {
  if (fixed_batch_ == 0) fixed_batch_ = traced_batch(file_);
  if (fixed_batch_ > kMaxFixedBatchBytes / feed_.row_bytes()) {
    throw ModelError(concat("its batch of ", fixed_batch_, " is over the limit of ",
                            kMaxFixedBatchBytes >> 20, " MiB"));
  }
  learn_outputs(std::max<std::size_t>(fixed_batch_, 1));
  if (fixed_batch_ == 0 && !takes_more_than_one()) fixed_batch_ = 1;
}

std::vector<Model::Output> FittedModel::run_on_zeros(std::size_t rows) const {
  std::vector<std::byte> zeros(rows * feed_.row_bytes());
  try {
    return model_.run(zeros.data(), feed_.dims(rows));
  } catch (const ModelError& error) {
    throw ModelError(concat("it fails on ", describe(feed_.dims(rows)), ": ", error.what()));
  }
}

void FittedModel::learn_outputs(std::size_t rows) {
  for (const Model::Output& output : run_on_zeros(rows)) {
    const Model::Port& port = model_.outputs()[tensors_.size()];
    const std::string& name = port.name;
    Tensor& tensor = tensors_.emplace_back(Tensor{.name = name,
                                                  .dims = row_dims(output.dims, rows),
                                                  .offset_bytes = output_bytes_,
                                                  .is_activated = file_.is_activated(name)});
    if (elements_of(tensor) == 0) {
      throw ModelError(concat("its output \"", name, "\" is ", describe(output.dims),
                              " for a blank input; export it with outputs of a fixed size"));
    }
    tensor.blank_peak = peak_of(output, port.number, elements_of(tensor));
    tried_dims_.push_back(output.dims);
    output_bytes_ = row_bytes_of(tensors_);
  }
  if (output_bytes_ > kMaxOutputBytes) {
    throw ModelError(concat("its outputs for one item take ", output_bytes_ >> 20,
                            " MiB, and the limit is ", kMaxOutputBytes >> 20));
  }
}

/// Some exports declare a free batch, but have the one that they were traced with built in.
bool FittedModel::takes_more_than_one() const {
  try {
    check_outputs(run_on_zeros(2), 2);
    return true;
  } catch (const ModelError&) {
    return false;
  }
}

void FittedModel::check_outputs(std::span<const Model::Output> outputs, std::size_t rows) const {
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    if (row_dims(outputs[index].dims, rows) == tensors_[index].dims) continue;
    throw ModelError(concat("its output \"", tensors_[index].name, "\" has changed its size to ",
                            describe(outputs[index].dims),
                            "; export it with outputs of a fixed size"));
  }
}

std::size_t FittedModel::largest_batch(std::size_t rows, std::size_t max_bytes) const {
  if (fixed_batch_ > 0) return fixed_batch_;
  return std::clamp<std::size_t>(max_bytes / feed_.row_bytes(), 1, rows);
}

Dims FittedModel::output_dims(std::size_t output, std::size_t rows) const {
  if (fixed_batch_ > 0 || rows == 1) return tried_dims_[output];
  Dims dims(tensors_[output].dims.begin(), tensors_[output].dims.end());
  dims.insert(dims.begin(), static_cast<std::int64_t>(rows));
  return dims;
}

kernels::CollectArgs FittedModel::collecting(std::size_t output, const kernels::Batch& batch,
                                             const std::byte* tensor) const {
  return {.batch = batch,
          .tensor = tensor,
          .number = model_.outputs()[output].number,
          .count = static_cast<int>(elements_of(tensors_[output])),
          .offset_bytes = tensors_[output].offset_bytes,
          .row_bytes = output_bytes_};
}

}  // namespace penstock
