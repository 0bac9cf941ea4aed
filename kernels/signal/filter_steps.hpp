#pragma once

#include <limits>

#include "kernels/intrinsics.hpp"
#include "kernels/signal/filter.hpp"
#include "kernels/signal/row.hpp"

namespace penstock::kernels {

/// The outputs in one part of a row.
inline constexpr int kFilterPart = 512;

/// A part's inputs pass through this a chunk at a time, so that its size does not depend on the
/// taps or the decimation. The first index is 0 for real parts and 1 for imaginary ones.
struct FilterRoom {
  static constexpr int kChunk = 1024;

  double inputs[2][kChunk];
  double sums[2][kFilterPart];
  int spoilt[kFilterPart];
};

/// Four sums, so that no addition waits for the one before.
PENSTOCK_TWIN double dot(const double* a, const double* b, int count) {
  double sums[4] = {};
  int i = 0;
  for (; i + 4 <= count; i += 4) {
    PENSTOCK_UNROLL
    for (int k = 0; k < 4; ++k) sums[k] += a[i + k] * b[i + k];
  }
  for (; i < count; ++i) sums[0] += a[i] * b[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

PENSTOCK_TWIN void convolve(const FilterArgs& args, const Row<StreamEntry>& row, int part) {
  const StreamEntry entry = *row.entry;
  const int done = part * kFilterPart;
  const int count = std::min(entry.windows - done, int{kFilterPart});
  if (count <= 0) return;
  const FilterSource source = *static_cast<const FilterSource*>(entry.source);
  const int sides = row.is_complex() ? 2 : 1;
  const int step = args.decimate;
  const int first_end = entry.first_end + done * step;
  const int oldest = first_end - (source.taps - 1);
  // An output answers for the item's samples from its own to the next one's, and the item's first
  // for those before it too.
  const int first_owned = part == 0 ? 0 : first_end;
  const int to = std::min(first_end + count * step, entry.length);

  FilterRoom& room = team::shared<FilterRoom>();
  for (int i = team::rank(); i < count; i += team::kSize) {
    room.sums[0][i] = room.sums[1][i] = room.spoilt[i] = 0;
  }
  for (int from = std::clamp(oldest, -entry.kept, first_owned); from < to;
       from += FilterRoom::kChunk) {
    const int end = std::min(from + FilterRoom::kChunk, to);
    team::sync();
    read_stream(row, filter_history(), from, end, [&](int at, Sample sample) {
      if (!is_finite(sample)) {
        if (at >= first_owned) atomic_max(room.spoilt[std::max(at - first_end, 0) / step], 1);
        sample = {};
      }
      room.inputs[0][at - from] = sample.re;
      room.inputs[1][at - from] = sample.im;
    });
    team::sync();
    for (int i = team::rank(); i < count; i += team::kSize) {
      const int start = oldest + i * step;
      const int low = std::max(start, from);
      const int high = std::min(start + source.taps, end);
      for (int side = 0; side < sides && low < high; ++side) {
        room.sums[side][i] +=
            dot(source.weights + (low - start), room.inputs[side] + (low - from), high - low);
      }
    }
  }

  auto* output = row.output<float>(float_row_bytes(args.output_block)) + done * sides;
  const double scale = row.scale();
  for (int i = team::rank(); i < count; i += team::kSize) {
    for (int side = 0; side < sides; ++side) {
      output[i * sides + side] = room.spoilt[i] != 0
                                     ? std::numeric_limits<float>::quiet_NaN()
                                     : static_cast<float>(room.sums[side][i] * scale);
    }
  }
}

PENSTOCK_TWIN void keep_filter_history(const FilterArgs& /*args*/, const Row<StreamEntry>& row,
                                       int /*part*/) {
  keep_history(row, filter_history());
}

}  // namespace penstock::kernels
