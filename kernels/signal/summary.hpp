#pragma once

#include <limits>

#include "kernels/signal/segments.hpp"

// From an average's powers to its peaks, bands and density.

namespace penstock::kernels {

class Summary {
 public:
  /// `length` is the samples in a segment, without padding.
  PENSTOCK_TWIN Summary(const SpectrumShape& shape, const SpectrumSource& source, const Bin* powers,
                        int length)
      : shape_(shape),
        source_(source),
        powers_(powers),
        complex_(is_complex(source.encoding)),
        padded_(length < shape.size) {
    double squares = 0;
    for (const double term : source.terms) squares += term * term;
    const double noise_bins = (1 + squares / (source.terms[0] * source.terms[0])) / 2;
    per_noise_bin_ = length / (noise_bins * shape.size);
  }

  /// Largest first. Returns how many there are.
  PENSTOCK_TWIN int write_peaks(Peak* peaks) const {
    Rank own = shape_.peaks > 0 ? best_below(~Rank{0}) : 0;
    for (int found = 0; found < shape_.peaks; ++found) {
      const Rank best = team::max(own);
      if (best == 0) return found;
      if (own != best) continue;
      const int bin = static_cast<int>(best & 0xffffffff) - shape_.size;
      const Sine sine = sine_at(bin);
      peaks[found] = {static_cast<float>((static_cast<double>(bin) + sine.offset) * source_.bin_hz),
                      sine.amplitude};
      if (found + 1 < shape_.peaks) own = best_below(best);
    }
    return shape_.peaks;
  }

  /// A warp for each band.
  PENSTOCK_TWIN void write_bands(float* bands) const {
    const int lane = team::rank() % team::kWarpSize;
    for (int i = team::rank() / team::kWarpSize; i < source_.band_count; i += team::kWarps) {
      const Band band = source_.bands[i];
      double sum = 0;
      for (int bin = band.first + lane; bin < band.end; bin += team::kWarpSize) {
        const float share = bin == band.first     ? band.first_share
                            : bin + 1 == band.end ? band.last_share
                                                  : 1;
        sum += share * sides(bin) * power(bin);
      }
      sum = team::across_warp(sum, [](double a, double b) { return a + b; });
      if (lane == 0) bands[i] = static_cast<float>(std::sqrt(sum * per_noise_bin_));
    }
  }

  PENSTOCK_TWIN void write_psd(float* psd) const {
    const double per_hz = per_noise_bin_ / source_.bin_hz;
    for (int i = team::rank(); i < shape_.bins(complex_); i += team::kSize) {
      const int bin = shape_.lowest_bin(complex_) + i;
      psd[i] = static_cast<float>(sides(bin) * power(bin) * per_hz);
    }
  }

 private:
  struct Sine {
    float offset = 0;
    float amplitude = 0;
  };

  /// A peak's amplitude in the upper half and its bin in the lower, so that no two are equal.
  using Rank = unsigned long long;

  PENSTOCK_TWIN float power(int bin) const { return powers_[bin < 0 ? bin + shape_.size : bin].re; }

  /// Half of a real signal's power is at negative frequencies.
  PENSTOCK_TWIN float sides(int bin) const {
    return complex_ || bin == 0 || 2 * bin == shape_.size ? 1 : 2;
  }

  /// The sine that would give this bin and its neighbours, if it stands above them.
  PENSTOCK_TWIN Sine sine_at(int bin) const {
    float left = power(bin - 1);
    float centre = power(bin);
    float right = power(bin + 1);
    if (!(centre > left && centre >= right && centre <= std::numeric_limits<float>::max())) {
      return {};
    }
    left = std::sqrt(left);
    centre = std::sqrt(centre);
    right = std::sqrt(right);
    const PeakFit fit = padded_ ? fit_parabola(left / centre, right / centre)
                                : look_up(std::abs(right - left) / (left + 2 * centre + right));
    return {right < left ? -fit.offset : fit.offset, sides(bin) * centre * fit.gain};
  }

  PENSTOCK_TWIN PeakFit look_up(float lean) const {
    const PeakFits& table = *source_.fits;
    const float place = std::min(lean * table.steps_per_lean, float{PeakFits::kSteps});
    const int step = std::min(static_cast<int>(place), PeakFits::kSteps - 1);
    const float past = place - static_cast<float>(step);
    const PeakFit low = table.fits[step];
    const PeakFit high = table.fits[step + 1];
    return {low.offset + past * (high.offset - low.offset),
            low.gain + past * (high.gain - low.gain)};
  }

  /// Padding widens a peak, so the table does not hold; its logarithm is then near a parabola.
  PENSTOCK_TWIN static PeakFit fit_parabola(float left, float right) {
    // A neighbour near 0 would throw the parabola far too high.
    constexpr float kFloor = 0.1F;
    left = std::log(std::max(left, float{kFloor}));
    right = std::log(std::max(right, float{kFloor}));
    const float slope = std::abs(right - left);
    const float offset = slope > 0 ? slope / (-2 * (left + right)) : 0;
    return {offset, std::exp(slope * offset / 4)};
  }

  /// Among this thread's bins; 0 if there is none.
  PENSTOCK_TWIN Rank best_below(Rank limit) const {
    const double min_bin = source_.min_bin;
    const double max_bin = source_.max_bin;
    const int lowest = shape_.lowest_bin(complex_);
    const int first = std::max(static_cast<int>(std::floor(min_bin)), complex_ ? lowest : 1);
    const int end = std::min(static_cast<int>(max_bin) + 2, lowest + shape_.bins(complex_));
    Rank best = 0;
    for (int bin = first + team::rank(); bin < end; bin += team::kSize) {
      const Sine sine = sine_at(bin);
      const double place = static_cast<double>(bin) + sine.offset;
      if (sine.amplitude == 0 || place < min_bin || place > max_bin) continue;
      std::uint32_t bits = 0;
      std::memcpy(&bits, &sine.amplitude, sizeof bits);
      const Rank rank = Rank{bits} << 32 | static_cast<std::uint32_t>(bin + shape_.size);
      if (rank < limit && rank > best) best = rank;
    }
    return best;
  }

  const SpectrumShape& shape_;
  const SpectrumSource& source_;
  const Bin* powers_;
  bool complex_;
  bool padded_;
  double per_noise_bin_;  ///< 1 over the window's equivalent noise bandwidth in bins.
};

/// Writes the row's result for the `part`th average that its item has segments of.
PENSTOCK_TWIN void summarise(const SpectrumArgs& args, const Row<SpectrumEntry>& row, int part) {
  if (part == 0) keep_history(row, args.history);
  const SpectrumShape& shape = args.shape;
  const SpectrumEntry entry = *row.entry;
  std::byte* result = row.output<std::byte>(shape.result_bytes()) + part * shape.spectrum_bytes();
  auto& head = *reinterpret_cast<SpectrumHead*>(result);
  const int first = part * shape.average - entry.averaged;
  const int end = std::min(first + shape.average, transforms_of(row));
  const bool complete = end - first == shape.average && !entry.too_short;
  if (end <= first || !(complete || row.ends_stretch())) {
    if (team::rank() == 0) head.segments = 0;
    return;
  }

  int counted = 0;
  int held = 0;
  const bool carry = !complete && !entry.too_short && row.ends_run();
  const Bin* powers = Average(args, row, first, end).take(carry, counted, held);
  const int length = entry.too_short ? entry.keep : shape.size;
  const Summary summary(shape, *static_cast<const SpectrumSource*>(entry.source), powers, length);
  summary.write_bands(reinterpret_cast<float*>(result + shape.bands_offset()));
  if (shape.psd) summary.write_psd(reinterpret_cast<float*>(result + shape.psd_offset()));
  const int peaks = summary.write_peaks(reinterpret_cast<Peak*>(&head + 1));
  if (team::rank() == 0) {
    const std::int64_t last = entry.position + entry.first_end + std::int64_t{first} * shape.hop;
    head = {.segments = end - first,
            .non_finite = end - first - counted,
            .padding = shape.size - length,
            .peaks = peaks,
            .complete = complete,
            .held = held,
            .origin_ns = entry.origin_ns,
            .position = last - (shape.size - 1)};
  }
}

}  // namespace penstock::kernels
