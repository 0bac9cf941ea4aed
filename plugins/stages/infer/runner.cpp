#include "plugins/stages/infer/runner.hpp"

#include <algorithm>
#include <limits>

#include "pipeline/api/log.hpp"
#include "plugins/stages/infer/tensors.hpp"

namespace penstock {
namespace {

/// A free batch is cut here, which bounds the memory that a run takes.
constexpr std::size_t kMaxFreeBatchBytes = std::size_t{32} << 20;
constexpr std::size_t kMaxFixedBatchBytes = std::size_t{1} << 30;
/// Of a row's outputs. Each lane keeps this for every row of its largest job.
constexpr std::size_t kMaxOutputBytes = std::size_t{256} << 20;

/// The sizes of one row. A model that takes one row at a time need not give a batch.
std::vector<std::uint32_t> row_dims(const Dims& dims, std::size_t rows) {
  const bool has_batch = !dims.empty() && dims.front() == static_cast<std::int64_t>(rows);
  if (!has_batch && rows > 1) {
    throw ort::Error(concat("it gives ", describe(dims), " for a batch of ", rows));
  }
  return {dims.begin() + (has_batch ? 1 : 0), dims.end()};
}

}  // namespace

Runner::Runner(const std::string& path, int threads, const Shape& input)
    : model_(path, threads),
      feed_(model_.input(), input),
      fixed_batch_(std::max<std::int64_t>(model_.input().dims.front(), 0)) {
  if (fixed_batch_ > kMaxFixedBatchBytes / feed_.row_bytes()) {
    throw ort::Error(concat("its batch of ", fixed_batch_, " is over the limit of ",
                            kMaxFixedBatchBytes >> 20, " MiB"));
  }
  learn_outputs(std::max<std::size_t>(fixed_batch_, 1));
  if (fixed_batch_ == 0 && !takes_more_than_one()) fixed_batch_ = 1;
}

std::vector<Model::Output> Runner::run_on_zeros(std::size_t rows) const {
  std::vector<std::byte> zeros(rows * feed_.row_bytes());
  try {
    return model_.run(zeros, feed_.dims(rows));
  } catch (const ort::Error& error) {
    throw ort::Error(concat("it fails on ", describe(feed_.dims(rows)), ": ", error.what()));
  }
}

void Runner::learn_outputs(std::size_t rows) {
  for (const Model::Output& output : run_on_zeros(rows)) {
    const std::string& name = model_.outputs()[tensors_.size()].name;
    const Tensor& tensor = tensors_.emplace_back(
        Tensor{.name = name, .dims = row_dims(output.dims, rows), .offset_bytes = output_bytes_});
    if (elements_of(tensor) == 0) {
      throw ort::Error(concat("its output \"", name, "\" is ", describe(output.dims),
                              " for a blank input; export it with outputs of a fixed size"));
    }
    output_bytes_ = row_bytes_of(tensors_);
  }
  if (output_bytes_ > kMaxOutputBytes) {
    throw ort::Error(concat("its outputs for one item take ", output_bytes_ >> 20,
                            " MiB, and the limit is ", kMaxOutputBytes >> 20));
  }
}

/// Some exports declare a free batch, but have the one that they were traced with built in.
bool Runner::takes_more_than_one() const {
  try {
    check_outputs(run_on_zeros(2), 2);
    return true;
  } catch (const ort::Error&) {
    return false;
  }
}

void Runner::check_outputs(std::span<const Model::Output> outputs, std::size_t rows) const {
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    if (row_dims(outputs[index].dims, rows) == tensors_[index].dims) continue;
    throw ort::Error(concat("its output \"", tensors_[index].name, "\" has changed its size to ",
                            describe(outputs[index].dims),
                            "; export it with outputs of a fixed size"));
  }
}

Runner::Workspace Runner::make_workspace(std::size_t max_rows) const {
  Workspace workspace;
  workspace.batch = fixed_batch_ > 0 ? fixed_batch_
                                     : std::clamp<std::size_t>(
                                           kMaxFreeBatchBytes / feed_.row_bytes(), 1, max_rows);
  // Left untouched, so that sizes of job which never occur cost no memory.
  workspace.input =
      std::make_unique_for_overwrite<std::byte[]>(workspace.batch * feed_.row_bytes());
  workspace.rows.reserve(max_rows);
  return workspace;
}

void Runner::run(const kernels::Table<InferEntry>& table, Workspace& workspace) const {
  workspace.rows.clear();
  for (const InferEntry& entry : std::span(table.entries, *table.count)) {
    entry.failure->front() = '\0';
    for (int row = 0; row < entry.rows; ++row) workspace.rows.push_back({&entry, row});
  }
  for (std::span<const Workspace::Row> rest = workspace.rows; !rest.empty();) {
    const auto batch = rest.first(std::min(rest.size(), workspace.batch));
    run_or_fail(batch, workspace.input.get());
    rest = rest.subspan(batch.size());
  }
}

void Runner::run_or_fail(std::span<const Workspace::Row> rows, std::byte* input) const {
  try {
    run_batch(rows, input);
  } catch (const ort::Error& error) {
    if (rows.size() > 1) {
      // One source's item must not spoil those that happen to share its batch.
      for (const Workspace::Row& row : rows) run_or_fail({&row, 1}, input);
      return;
    }
    const auto [entry, index] = rows.front();
    InferFailure& failure = *entry->failure;
    const std::string reason = concat("the model failed: ", error.what());
    failure[reason.copy(failure.data(), failure.size() - 1)] = '\0';
    std::fill_n(reinterpret_cast<float*>(entry->output + index * output_bytes_),
                output_bytes_ / sizeof(float), std::numeric_limits<float>::quiet_NaN());
  }
}

void Runner::run_batch(std::span<const Workspace::Row> rows, std::byte* input) const {
  const std::size_t batch = std::max(rows.size(), fixed_batch_);
  const std::size_t row_bytes = feed_.row_bytes();
  for (std::size_t row = 0; row < rows.size(); ++row) {
    feed_.write(*rows[row].entry, rows[row].index, input + row * row_bytes);
  }
  std::fill(input + rows.size() * row_bytes, input + batch * row_bytes, std::byte{0});

  const auto outputs = model_.run({input, batch * row_bytes}, feed_.dims(batch));
  check_outputs(outputs, batch);
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const kernels::Number number = model_.outputs()[index].number;
    const std::size_t count = elements_of(tensors_[index]);
    const std::byte* from = outputs[index].data;
    for (const auto [entry, row] : rows) {
      std::byte* to = entry->output + row * output_bytes_ + tensors_[index].offset_bytes;
      to_floats_cpu(number, from, static_cast<int>(count), reinterpret_cast<float*>(to));
      from += count * number_bytes(number);
    }
  }
}

}  // namespace penstock
