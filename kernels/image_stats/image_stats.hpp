#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/picture.hpp"

namespace penstock::kernels {

/// Sums over pixels, in the picture's own values.
struct ImageSums {
  std::array<double, 3> channels{};
  double laplacian = 0;  ///< Of grey, over four neighbours, mirrored at the content's edges.
  double laplacian_squared = 0;
  double change = 0;  ///< Absolute, over all channels.

  PENSTOCK_TWIN void add(const ImageSums& other) {
    PENSTOCK_UNROLL
    for (int i = 0; i < 3; ++i) channels[i] += other.channels[i];
    laplacian += other.laplacian;
    laplacian_squared += other.laplacian_squared;
    change += other.change;
  }
};

/// Parts to be added up. They are cut the same way in every job, so batching changes no bit.
using ImageStatsResult = std::array<ImageSums, 32>;

struct ImageStatsEntry {
  const std::byte* picture = nullptr;
  std::byte* previous = nullptr;  ///< The source's state: a picture's worth of bytes.
  ImageStatsResult* result = nullptr;
  Rect content;           ///< Only these pixels count.
  std::uint32_t run = 0;  ///< On the first of a source's adjacent entries their number, else 0.
  bool reset = false;     ///< `previous` holds nothing yet.
};

struct ImageStatsArgs {
  Table<ImageStatsEntry> table;
  Picture picture;
};

void image_stats_cpu(const ImageStatsArgs& args);
void image_stats_cuda(const ImageStatsArgs& args, CUstream_st* stream);

}  // namespace penstock::kernels
