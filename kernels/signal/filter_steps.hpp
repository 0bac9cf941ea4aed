#pragma once

#include <limits>

#include "kernels/intrinsics.hpp"
#include "kernels/signal/filter.hpp"
#include "kernels/signal/marks.hpp"
#include "kernels/signal/row.hpp"

// A filter's sliding window.

namespace penstock::kernels {

/// The outputs in one part of a row.
inline constexpr int kFilterPart = 1024;

/// A part's inputs pass through this a chunk at a time, so that its size does not depend on the
/// taps or the decimation. The first index is 0 for real parts and 1 for imaginary ones.
struct FilterRoom {
  static constexpr int kChunk = 1536;

  double inputs[2][kChunk + 1];  ///< The sample before the chunk comes first.
  double sums[2][kFilterPart];
  int spoilt[kFilterPart];
  bool changed[kFilterPart];
};

/// Four sums, so that no addition waits for the one before.
PENSTOCK_TWIN double dot(const double* a, const double* b, int count) {
  double sums[4] = {};
  int i = 0;
  for (; i + 3 < count; i += 4) {
    PENSTOCK_UNROLL
    for (int k = 0; k < 4; ++k) sums[k] += a[i + k] * b[i + k];
  }
  for (; i < count; ++i) sums[0] += a[i] * b[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/// The samples of one side that are in the room.
struct Chunk {
  PENSTOCK_TWIN const double& operator[](int at) const { return values[at - from]; }
  PENSTOCK_TWIN double or_zero(int at) const { return at >= from && at < end ? (*this)[at] : 0; }

  const double* values;
  int from;
  int end;
};

/// Adds the chunk's share to `count` outputs that are one sample apart, the first of which has its
/// first weight at `start`. With a `kStride` of 2, every other weight is 0.
///
/// A thread takes a tile of outputs, so that each sample and weight that it loads serves them all.
/// Its size is odd, which keeps the threads of a warp in different banks.
template <int kStride>
PENSTOCK_TWIN void weigh_in_tiles(const FilterSource& source, const Chunk& chunk, int start,
                                  int count, double* outputs) {
  constexpr int kTile = 5;
  constexpr int kReach = (kTile - 1) * kStride;
  for (int tile = team::rank(); tile < divide_up(count, kTile * kStride) * kStride;
       tile += team::kSize) {
    const int first = tile / kStride * kStride * kTile + tile % kStride;
    const int origin = start + first;
    const int end = std::min(source.taps, chunk.end - origin);
    // The first weight that meets the chunk, in the tile's last output.
    int tap = divide_up(std::max(chunk.from - origin - kReach, 0), kStride) * kStride;
    double samples[kTile];
    double sums[kTile] = {};
    PENSTOCK_UNROLL
    for (int k = 0; k < kTile - 1; ++k) samples[k] = chunk.or_zero(origin + tap + k * kStride);
    // The samples go round in their array, so that none has to move.
    const auto go_round = [&](bool is_inside) {
      PENSTOCK_UNROLL_ALWAYS
      for (int turn = 0; turn < kTile; ++turn, tap += kStride) {
        const int at = origin + tap + kReach;
        const double weight = is_inside || tap < end ? load<double>(source.weights + tap) : 0;
        samples[(turn + kTile - 1) % kTile] = is_inside ? chunk[at] : chunk.or_zero(at);
        PENSTOCK_UNROLL_ALWAYS
        for (int k = 0; k < kTile; ++k) sums[k] += weight * samples[(turn + k) % kTile];
      }
    };
    // Checking the bounds takes as many instructions as the sums, so only the last rounds do it.
    const int inside_end = std::min(source.taps, chunk.end - origin - kReach) - kReach;
    PENSTOCK_ROLLED
    while (tap < inside_end) go_round(true);
    PENSTOCK_ROLLED
    while (tap < end) go_round(false);
    PENSTOCK_UNROLL
    for (int k = 0; k < kTile; ++k) {
      if (first + k * kStride < count) outputs[first + k * kStride] += sums[k];
    }
  }
}

/// One output's window. Places count from the item's first sample, and the stream has nothing
/// before `first`.
class Window {
 public:
  PENSTOCK_TWIN Window(int taps, int last, int first)
      : taps_(taps), start_(last - (taps - 1)), last_(last), first_(first) {}

  /// The chunk's share of the output, less that of its mirror images.
  PENSTOCK_TWIN double weigh(const double* weights, const Chunk& chunk) const {
    const int low = std::max(start_, chunk.from);
    const int high = std::min(last_ + 1, chunk.end);
    return low < high ? dot(weights + (low - start_), &chunk[low], high - low) : 0;
  }

  PENSTOCK_TWIN double weigh_mirrored(const double* weights, const Chunk& chunk) const {
    const int missing = first_ - start_;
    if (missing <= 0) return 0;
    double sum = 0;
    for (int at = chunk.from; at < std::min(last_ + 1, chunk.end); ++at) {
      const int age = at - first_;
      double weight = 0;
      for (int back = period() - age; back <= missing; back += period()) {
        weight += weights[missing - back];
      }
      // The two ends are the mirrors, and have one image in each period.
      for (int back = age; age > 0 && at < last_ && back <= missing; back += period()) {
        weight += weights[missing - back];
      }
      sum += weight * chunk[at];
    }
    return sum;
  }

  /// The sample under the middle weight, or 0 if that is not in the chunk.
  PENSTOCK_TWIN double middle(const Chunk& chunk) const {
    int at = start_ + taps_ / 2;
    if (at < first_) {
      const int back = (first_ - at) % period();
      at = first_ + std::min(back, period() - back);
    }
    return chunk.or_zero(at);
  }

 private:
  /// Of the samples so far and their mirror image.
  PENSTOCK_TWIN int period() const { return std::max(2 * (last_ - first_), 1); }

  int taps_;
  int start_;
  int last_;
  int first_;
};

PENSTOCK_TWIN bool keeps_rate(const FilterSource& source) {
  return source.step == kOneSample && source.phases == 0;
}

/// For a filter that keeps the rate, the bulk of what the chunk in the room gives. The first output
/// falls on the sample `last`.
PENSTOCK_TWIN void add_tiles(const FilterSource& source, FilterRoom& room, int from, int end,
                             int last, int count) {
  const int start = last - (source.taps - 1);
  const bool complex = is_complex(source.encoding);
  if (source.gives_envelope && !complex) {
    return weigh_in_tiles<2>(source, {room.inputs[0] + 1, from, end}, start, count, room.sums[1]);
  }
  for (int side = 0; side < (complex ? 2 : 1); ++side) {
    weigh_in_tiles<1>(source, {room.inputs[side] + 1, from, end}, start, count, room.sums[side]);
  }
}

/// Adds the rest of what that chunk gives to output `i`, which falls at `place`.
PENSTOCK_TWIN void add_chunk(const FilterSource& source, FilterRoom& room, int from, int end,
                             int first, int i, std::int64_t place) {
  const auto last = static_cast<int>(place >> kFractionBits);
  const Window window(source.taps, last, first);
  const Chunk sides[2] = {{room.inputs[0] + 1, from, end}, {room.inputs[1] + 1, from, end}};
  const bool complex = is_complex(source.encoding);
  if (source.gives_envelope && !complex) {
    room.sums[0][i] += window.middle(sides[0]);
    room.sums[1][i] += window.weigh_mirrored(source.weights, sides[0]);
  } else {
    const std::int64_t phase = place % kOneSample * source.phases;
    const double* weights = source.weights + (phase >> kFractionBits) * source.taps;
    const double past = static_cast<double>(phase % kOneSample) / kOneSample;
    for (int side = 0; side < (complex ? 2 : 1); ++side) {
      const Chunk chunk = side == 0 ? sides[0] : sides[1];
      const auto weigh = [&](const double* set) {
        return (keeps_rate(source) ? 0 : window.weigh(set, chunk)) +
               window.weigh_mirrored(set, chunk);
      };
      double sum = weigh(weights);
      if (past > 0) sum += past * (weigh(weights + source.taps) - sum);
      room.sums[side][i] += sum;
    }
  }
  const auto sample = [&](int at) { return Sample{sides[0][at], sides[1][at]}; };
  const int oldest = std::max(std::max(last - source.reach() + 2, from), first + 1);
  for (int at = oldest; at < std::min(last + 1, end) && !room.changed[i]; ++at) {
    room.changed[i] = changes(source.is_marked, sample(at), sample(at - 1));
  }
}

/// Replaces the inputs that are not finite by the one before, since a zero in an offset would be a
/// knock. Those at the start take the first that is finite.
PENSTOCK_TWIN void bridge(FilterRoom& room, int from, int to) {
  Sample last{};
  for (int at = to - 1; at >= from; --at) {
    if (const Sample sample{room.inputs[0][at], room.inputs[1][at]}; is_finite(sample))
      last = sample;
  }
  for (int at = from; at < to; ++at) {
    if (const Sample sample{room.inputs[0][at], room.inputs[1][at]}; is_finite(sample))
      last = sample;
    room.inputs[0][at] = last.re;
    room.inputs[1][at] = last.im;
  }
}

PENSTOCK_TWIN void convolve(const FilterArgs& args, const Row<FilterEntry>& row, int part) {
  const FilterEntry entry = *row.entry;
  const int done = part * kFilterPart;
  const int count = std::min(entry.windows - done, int{kFilterPart});
  if (count <= 0) return;
  const FilterSource source = *static_cast<const FilterSource*>(entry.source);
  const std::int64_t origin = entry.first_end * kOneSample + entry.fraction + done * source.step;
  const auto end_of = [&](int i) {
    return static_cast<int>((origin + i * source.step) >> kFractionBits);
  };
  // An output answers for the item's samples from its own to the next one's, and the item's first
  // for those before it too.
  const int first_owned = part == 0 ? 0 : end_of(0);
  const int to = std::min(std::max(end_of(count), end_of(count - 1) + 1), entry.length);
  const int oldest = std::clamp(end_of(0) - (source.span() - 1), -entry.kept, first_owned);

  FilterRoom& room = team::shared<FilterRoom>();
  for (int i = team::rank(); i < count; i += team::kSize) {
    room.sums[0][i] = room.sums[1][i] = room.spoilt[i] = 0;
    room.changed[i] = false;
  }
  for (int from = oldest; from < to; from += FilterRoom::kChunk) {
    const int end = std::min(from + FilterRoom::kChunk, to);
    const int first_read = std::max(from - 1, oldest);
    int has_spoilt = 0;
    team::sync();
    read_stream(row, filter_history(), first_read, end, [&](int at, Sample sample) {
      if (!is_finite(sample)) has_spoilt = 1;
      room.inputs[0][at - from + 1] = sample.re;
      room.inputs[1][at - from + 1] = sample.im;
    });
    if (team::max(has_spoilt) != 0) {
      // This is kept out of the reading, where its division would hold back the loads.
      for (int at = std::max(first_read, first_owned) + team::rank(); at < end; at += team::kSize) {
        if (is_finite({room.inputs[0][at - from + 1], room.inputs[1][at - from + 1]})) continue;
        const std::int64_t owner =
            std::max((at + 1) * kOneSample - 1 - origin, std::int64_t{0}) / source.step;
        if (owner < count) atomic_max(room.spoilt[owner], 1);
      }
      team::sync();
      if (team::rank() == 0) bridge(room, first_read - from + 1, end - from + 1);
      team::sync();
    }
    if (keeps_rate(source)) {
      add_tiles(source, room, from, end, end_of(0), count);
      team::sync();
    }
    for (int i = team::rank(); i < count; i += team::kSize) {
      add_chunk(source, room, from, end, -entry.kept, i, origin + i * source.step);
    }
  }

  const int sides = row.is_complex() && !source.gives_envelope ? 2 : 1;
  auto* output = row.output<float>(float_row_bytes(args.output_block)) + done * sides;
  const double scale = row.scale();
  for (int i = team::rank(); i < count; i += team::kSize) {
    double re = room.sums[0][i] * scale;
    const double im = room.sums[1][i] * scale;
    if (source.gives_envelope) re = std::sqrt(re * re + im * im);
    if (room.spoilt[i] != 0) re = std::numeric_limits<double>::quiet_NaN();
    output[i * sides] = marked(re, room.changed[i]);
    if (sides == 2) output[i * sides + 1] = static_cast<float>(im);
  }
}

PENSTOCK_TWIN void keep_filter_history(const FilterArgs& /*args*/, const Row<FilterEntry>& row,
                                       int /*part*/) {
  keep_history(row, filter_history());
}

}  // namespace penstock::kernels
