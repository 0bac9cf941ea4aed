#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/twin.hpp"

// How blocks of samples are described to the kernels that read them. A row is one channel of one
// item.

namespace penstock::kernels {

enum class Encoding : std::uint8_t {
  u8,
  i16le,
  i16be,
  i32le,
  i32be,
  f32le,
  f32be,
  cu8,
  ci16le,
  cf32le,
  ci8,
  ci16be,
  f64le,
};

constexpr int sample_bytes(Encoding encoding) {
  constexpr int kBytes[] = {1, 2, 2, 4, 4, 4, 4, 2, 4, 8, 2, 4, 8};
  return kBytes[static_cast<int>(encoding)];
}

PENSTOCK_TWIN constexpr bool is_complex(Encoding encoding) {
  return encoding >= Encoding::cu8 && encoding != Encoding::f64le;
}

/// From one row of a kernel's output to the next. Real samples fill the first half.
constexpr std::size_t float_row_bytes(std::uint32_t block) {
  return std::size_t{block} * sample_bytes(Encoding::cf32le);
}

/// In doubles, which hold any count exactly, so that an offset can be taken off without loss.
struct Sample {
  double re;
  double im;
};

/// One source's samples, interleaved or in rows. It lies on the device, and a kernel that needs
/// more of a source derives from it.
struct SampleLayout {
  Encoding encoding = Encoding::f32le;
  int channels = 1;
  int step_bytes = 0;              ///< From one sample of a channel to its next.
  int channel_bytes = 0;           ///< From one channel to the next.
  const double* scales = nullptr;  ///< For each channel, what a count is worth.
  bool is_marked = false;          ///< They are a stage's floats; see `marks.hpp`.
};

/// An item.
struct BlockEntry {
  const std::byte* input = nullptr;  ///< On a GPU, aligned to a sample's size.
  std::byte* output = nullptr;       ///< Its first row of samples or of results.
  const SampleLayout* source = nullptr;
  int length = 0;  ///< Samples per channel. It may be 0.
  std::uint16_t first_row = 0;
  bool starts_run = false;  ///< The entry before is not its source's previous item.
  bool restarts = false;    ///< It does not continue its source's previous item.
};

/// An item under a window that slides along its source's stream. `Slider` fills it in. A window
/// belongs to the item that it ends in, and what it covers of earlier jobs is in the history.
struct StreamEntry : BlockEntry {
  std::byte* state = nullptr;  ///< A row for each channel, which starts with its history.
  std::int64_t position = 0;   ///< Of its first sample, from the restart.
  int first_end = 0;           ///< The last sample of its first window.
  int windows = 0;
  int kept = 0;  ///< How many samples before its first are there to be read.
  int keep = 0;  ///< The same for the next item.
};

/// A job's rows.
template <class Entry>
struct Rows {
  Table<Entry> table;
  std::uint32_t max_rows = 0;
};

/// Each row's state starts with a ring of `capacity` samples, a power of two.
struct History {
  std::uint32_t capacity = 0;
  std::size_t state_bytes = 0;  ///< Of a whole row.
};

}  // namespace penstock::kernels
