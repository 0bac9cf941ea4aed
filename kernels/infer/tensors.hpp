#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/picture.hpp"
#include "kernels/signal/samples.hpp"

// Numbers on their way into a model and out of it.

namespace penstock::kernels {

enum class Number : std::uint8_t { u8, i8, i32, i64, f16, f32, f64 };

constexpr std::size_t number_bytes(Number number) {
  constexpr std::size_t kBytes[] = {1, 1, 4, 8, 2, 4, 8};
  return kBytes[static_cast<int>(number)];
}

// On the host. Floats become only u8, f16 or f32.
void to_floats(const std::byte* from, Number number, std::span<float> to);
void from_floats(std::span<const float> from, Number number, std::byte* to);

/// Why the model failed on an item, ended by a zero. It is empty if all went well.
using InferFailure = std::array<char, 512>;

/// A picture has only the `input` and the `output` of a block.
struct InferEntry : BlockEntry {
  InferFailure* failure = nullptr;  ///< Null for a model that cannot fail.
  int rows = 1;                     ///< Of the model's input.
};

/// Rows of a job that follow one another, and go through the model together.
struct Batch {
  struct Row {
    const InferEntry* entry;
    int index;
  };

  PENSTOCK_TWIN Row operator[](int row) const {
    Row found{entries, first + row};
    while (found.index >= found.entry->rows) found.index -= (found.entry++)->rows;
    return found;
  }

  /// Whether that row is there.
  PENSTOCK_TWIN bool has(int row) const {
    return row < (counted ? static_cast<int>(*counted) : rows);
  }

  const InferEntry* entries = nullptr;
  int first = 0;  ///< Among the rows of all the entries.
  int rows = 1;
  /// For a launch that is captured: where the device has the number of rows, up to `rows`.
  const std::uint32_t* counted = nullptr;
};

/// Counts a job's rows, and clears each item's `failure`.
struct CountRowsArgs {
  Table<InferEntry> table;
  std::uint32_t* rows = nullptr;
};

void count_rows_cpu(const CountRowsArgs& args);
void count_rows_cuda(const CountRowsArgs& args, CUstream_st* stream);

/// Gathers the items' pictures into padded ones, one after another.
struct PadArgs {
  Table<InferEntry> table;
  Picture from;
  bool gives_halves = false;
  std::byte* to = nullptr;
};

void pad_cpu(const PadArgs& args);
void pad_cuda(const PadArgs& args, CUstream_st* stream);

/// One row of a model's input. A plane is a real channel, or the I or the Q of a complex one.
struct SampleTensor {
  int planes = 1;
  int length = 0;
  bool planar = true;           ///< Else each instant's planes lie side by side.
  Number number = Number::f32;  ///< Or `f16`.
};

/// Fills a model's input, and clears an item's `failure` with its first row. Zeros follow the
/// samples of a short block, and the batch's rows.
struct FeedArgs {
  Batch batch;
  std::byte* tensor = nullptr;
  int tensor_rows = 1;
  std::size_t row_bytes = 0;
  SampleTensor samples;  ///< With a length of 0, the items are pictures, and are copied.
};

void feed_cpu(const FeedArgs& args);
void feed_cuda(const FeedArgs& args, CUstream_st* stream);

/// Gives one of a model's outputs to the items, as floats.
struct CollectArgs {
  Batch batch;
  const std::byte* tensor = nullptr;
  Number number = Number::f32;
  int count = 0;                 ///< Of a row's numbers.
  std::size_t offset_bytes = 0;  ///< Where they go in a row of an item's `output`.
  std::size_t row_bytes = 0;
};

void collect_cpu(const CollectArgs& args);
void collect_cuda(const CollectArgs& args, CUstream_st* stream);

/// Gives the batch's first row outputs of NaN, and its item a `failure`.
struct SpoilArgs {
  Batch batch;
  std::size_t row_bytes = 0;
  InferFailure failure{};
};

void spoil_cpu(const SpoilArgs& args);
void spoil_cuda(const SpoilArgs& args, CUstream_st* stream);

}  // namespace penstock::kernels
