#pragma once

#include <numbers>

#include "kernels/signal/marks.hpp"
#include "kernels/signal/row.hpp"
#include "kernels/signal/spectrum.hpp"

// A spectrum's way to the transform, and the averaging of what comes out of it.

namespace penstock::kernels {

/// A windowed sample, and after the transform a bin. In the last segment of an average, `re` then
/// becomes the mean power.
struct alignas(8) Bin {
  float re;
  float im;
};

PENSTOCK_TWIN Bin* segment_of(const SpectrumArgs& args, const SpectrumEntry& item, int channel,
                              int segment) {
  const std::size_t row = item.first_row + channel;
  return reinterpret_cast<Bin*>(args.scratch) +
         (row * args.shape.segments() + segment) * args.shape.size;
}

PENSTOCK_TWIN int& held_of(const SpectrumArgs& args, const SpectrumEntry& item, int channel,
                           int segment) {
  auto* all = reinterpret_cast<int*>(args.scratch + args.rows.max_rows * args.shape.bins_bytes());
  return all[(item.first_row + channel) * args.shape.segments() + segment];
}

/// Whether a row transforms the stream so far, in case that never reaches a whole segment.
PENSTOCK_TWIN bool is_padded(const Row<SpectrumEntry>& row) {
  return row.entry->too_short && row.entry->keep >= kMinSegment && row.ends_stretch();
}

PENSTOCK_TWIN int transforms_of(const Row<SpectrumEntry>& row) {
  return is_padded(row) ? 1 : row.entry->windows;
}

/// A window's weight at `at` of `size`. They add up to 1.
PENSTOCK_TWIN float window_weight(const WindowTerms& terms, int at, int size) {
  const double first = -std::cos(2 * std::numbers::pi * at / size);
  double before = first;
  double cosine = 1;
  double weight = 0;
  for (const double term : terms) {
    weight += term * cosine;
    const double next = 2 * first * cosine - before;
    before = cosine;
    cosine = next;
  }
  return static_cast<float>(weight / (terms[0] * size));
}

/// A sample that is not finite spreads to every bin, so it needs no flag.
PENSTOCK_TWIN void cut_segment(const SpectrumArgs& args, const Row<SpectrumEntry>& row,
                               int segment) {
  if (segment >= transforms_of(row)) return;
  const SpectrumEntry entry = *row.entry;
  const auto& source = *static_cast<const SpectrumSource*>(entry.source);
  const int size = args.shape.size;
  const int length = entry.too_short ? entry.keep : size;
  const int to = entry.too_short ? entry.length : entry.first_end + segment * args.shape.hop + 1;
  const int from = to - length;
  const double scale = row.scale();

  Sample last{};
  read_own(row, args.history, to - 1, to, [&](int /*at*/, Sample sample) { last = sample; });
  HeldCount held_count(source, from, last);
  double sum = 0;
  read_stream(row, args.history, from, to, [&](int at, Sample sample) {
    sum += sample.re - last.re;
    held_count.add(at, sample);
  });
  // The mean of complex samples is a carrier at the centre.
  const double mean = row.is_complex() ? 0 : last.re + team::sum(sum) / length;
  const int held = held_count.before(to);
  if (team::rank() == 0) held_of(args, entry, row.channel, segment) = held;

  Bin* bins = segment_of(args, entry, row.channel, segment);
  const float* window = source.window;
  read_stream(row, args.history, from, to, [&](int at, Sample sample) {
    const float weight = entry.too_short ? 1 : load<float>(window + (at - from));
    bins[at - from] = {static_cast<float>((sample.re - mean) * scale) * weight,
                       static_cast<float>(sample.im * scale) * weight};
  });
  if (!entry.too_short) return;
  // A thread has the places that it has just written.
  for (int at = team::rank(); at < size; at += team::kSize) {
    const float weight = window_weight(source.terms, at, length);
    bins[at] = at < length ? Bin{bins[at].re * weight, bins[at].im * weight} : Bin{0, 0};
  }
}

/// 0 if the bin is not finite.
PENSTOCK_TWIN double power_of(Bin bin) {
  const Sample value{bin.re, bin.im};
  return is_finite(value) ? value.re * value.re + value.im * value.im : 0;
}

/// The segments of one average, up to the end of an item. Some may belong to earlier items of the
/// job, and those of earlier jobs are summed in the state.
class Average {
 public:
  /// From the item's segment `first`, which may be negative, up to `end`.
  PENSTOCK_TWIN Average(const SpectrumArgs& args, const Row<SpectrumEntry>& row, int first, int end)
      : args_(args), row_(row), oldest_(row.entry), first_(first), end_(end) {
    while (first_ < 0 && !oldest_->starts_run) first_ += (--oldest_)->windows;
  }

  /// Puts the mean power in `re` of the bins that it returns, and sets `counted` to the number of
  /// segments in it and `held` to the last one's. With `carry`, the next job can go on with it.
  PENSTOCK_TWIN const Bin* take(bool carry, int& counted, int& held) const {
    const int size = args_.shape.size;
    const double* carried = first_ < 0 ? sums(row_.entry->side) : nullptr;
    double* onward = carry ? sums(row_.entry->side ^ 1) : nullptr;
    counted = carried ? static_cast<int>(carried[size]) : 0;
    held = carried ? static_cast<int>(carried[size + 1]) : 0;
    for_each([&](const SpectrumEntry& item, int segment) {
      const Bin first = *segment_of(args_, item, row_.channel, segment);
      counted += is_finite({first.re, first.im}) ? 1 : 0;
      held = held_of(args_, item, row_.channel, segment);
    });
    team::sync();
    if (onward && team::rank() == 0) {
      onward[size] = counted;
      onward[size + 1] = held;
    }

    Bin* powers = segment_of(args_, *row_.entry, row_.channel, std::max(end_ - 1, 0));
    const double share = 1.0 / counted;
    // Real samples need one bin more than they report, as the last one's neighbour.
    const int needed = row_.is_complex() ? size : size / 2 + 2;
    // The usual average is of one segment, whose loads need not wait for each other.
    const bool is_single = !carried && !onward && oldest_ == row_.entry && end_ - first_ == 1;
    PENSTOCK_UNROLL_SOME
    for (int bin = team::rank(); is_single && bin < needed; bin += team::kSize) {
      powers[bin].re = static_cast<float>(power_of(powers[bin]) * share);
    }
    for (int bin = team::rank(); !is_single && bin < needed; bin += team::kSize) {
      double sum = carried ? carried[bin] : 0;
      for_each([&](const SpectrumEntry& item, int segment) {
        sum += power_of(segment_of(args_, item, row_.channel, segment)[bin]);
      });
      if (onward) onward[bin] = sum;
      powers[bin].re = static_cast<float>(sum * share);
    }
    team::sync();
    return powers;
  }

 private:
  PENSTOCK_TWIN double* sums(int side) const {
    return reinterpret_cast<double*>(row_.ring(args_.history) + args_.history.capacity) +
           side * (args_.shape.size + 2);
  }

  template <class Use>
  PENSTOCK_TWIN void for_each(Use use) const {
    int segment = std::max(first_, 0);
    for (const SpectrumEntry* item = oldest_; item <= row_.entry; ++item, segment = 0) {
      const int end = item == row_.entry ? end_ : item->windows;
      for (; segment < end; ++segment) use(*item, segment);
    }
  }

  const SpectrumArgs& args_;
  const Row<SpectrumEntry>& row_;
  const SpectrumEntry* oldest_;
  int first_;  ///< Among the segments of `oldest_`. Below 0, that many are in the state.
  int end_;
};

}  // namespace penstock::kernels
