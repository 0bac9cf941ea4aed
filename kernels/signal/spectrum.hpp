#pragma once

#include <array>
#include <bit>
#include <memory>
#include <vector>

#include "kernels/signal/samples.hpp"
#include "kernels/signal/slider.hpp"

// Welch's method: a stream is cut into segments, each is windowed and transformed, a real one
// without its mean, and the powers of `average` segments make one spectrum. Frequencies are in
// bins, which for complex samples start below zero.

namespace penstock::kernels {

inline constexpr int kMaxBands = 64;
inline constexpr int kMinSegment = 16;

/// A periodic window: term `m` weighs a cosine of `m` cycles, with alternating signs.
using WindowTerms = std::array<double, 5>;

/// Where a sine lies from its highest bin, and by what that bin's magnitude must be multiplied.
struct PeakFit {
  float offset;
  float gain;
};

/// A window's fits, by even steps of the lean: |right - left| / (left + 2 centre + right) of the
/// magnitudes about a peak.
struct PeakFits {
  static constexpr int kSteps = 64;

  float steps_per_lean = 0;
  std::array<PeakFit, kSteps + 1> fits{};
};

PeakFits fit_peaks(const WindowTerms& terms);

/// Its weights add up to 1.
std::vector<float> make_window(const WindowTerms& terms, int size);

/// The bins from `first` up to, but not with, `end`.
struct Band {
  int first;
  int end;
  /// How much of the power of its first and of its last bin is its own.
  float first_share = 1;
  float last_share = 1;
};

/// What an entry's `source` points to.
struct SpectrumSource : SampleLayout {
  WindowTerms terms{};
  const float* window = nullptr;
  const PeakFits* fits = nullptr;
  const Band* bands = nullptr;
  int band_count = 0;
  double bin_hz = 0;
  double min_bin = 0;  ///< Of peaks. Neither is further from 0 than the size.
  double max_bin = 0;
};

struct SpectrumEntry : StreamEntry {
  std::uint16_t averaged = 0;  ///< Windows of earlier items that await the rest of their average.
  std::uint8_t side = 0;       ///< Which of two sums in the state this job reads.
  bool too_short = false;      ///< No window has ended since the restart, in this item or before.
  std::int64_t origin_ns = 0;  ///< The `pts` of the restart.
};

static_assert(sizeof(SpectrumEntry) <= 80, "the table crosses the link with every job");

/// The start of one spectrum's results. `SpectrumShape` says what follows.
struct SpectrumHead {
  int segments;    ///< 0 if there is no spectrum here, and nothing else is set.
  int non_finite;  ///< Of those, how many were left out. If all were, the values are NaN.
  int padding;     ///< Zeros added to a stream that is shorter than a segment.
  int peaks;
  /// If not, it is of the segments so far, and stands only if the stream goes no further.
  bool complete;
  int held;  ///< For how many of the last segment's last samples the source had one value.
  std::int64_t origin_ns;  ///< The entry's.
  std::int64_t position;   ///< Of its first sample, from there.
};

struct Peak {
  float hz;
  float amplitude;
};

/// What is the same for all sources, and the memory of a row that follows from it.
struct SpectrumShape {
  int block = 0;  ///< The most samples in a row.
  int size = 0;   ///< Of a segment.
  int hop = 0;
  int average = 1;
  int peaks = 0;
  bool psd = false;

  /// The most that end in one item.
  constexpr int segments() const { return divide_up(block, hop); }
  /// The most averages that an item has segments of. A row's result has room for each.
  constexpr int spectra() const { return divide_up(segments() - 1, average) + 1; }

  constexpr int lowest_bin(bool complex) const { return complex ? -(size / 2) : 0; }
  constexpr int bins(bool complex) const { return complex ? size : size / 2 + 1; }

  // After the head come the peaks, then a float for each band, then one for each bin.
  constexpr std::size_t bands_offset() const { return sizeof(SpectrumHead) + peaks * sizeof(Peak); }
  constexpr std::size_t psd_offset() const { return bands_offset() + kMaxBands * sizeof(float); }
  constexpr std::size_t spectrum_bytes() const {
    return psd_offset() + (psd ? (size + size % 2) * sizeof(float) : 0);
  }
  constexpr std::size_t result_bytes() const { return spectra() * spectrum_bytes(); }
  constexpr std::size_t bins_bytes() const { return 2 * sizeof(float) * segments() * size; }
  /// All rows' bins come first, as the transform wants them, and then each segment's `held`.
  constexpr std::size_t scratch_bytes() const { return bins_bytes() + segments() * sizeof(int); }

  /// After the history come two sums, each a double for each bin, their count and `held`.
  History history() const {
    const std::uint32_t capacity = std::bit_ceil(static_cast<std::uint32_t>(size));
    const std::size_t sum_bytes = average > 1 ? (size + 2) * sizeof(double) : 0;
    return {capacity, capacity * sizeof(Sample) + 2 * sum_bytes};
  }
};

/// A `Slider` that also counts segments into averages.
class SpectrumSlider {
 public:
  SpectrumSlider() = default;
  explicit SpectrumSlider(const SpectrumShape& shape)
      : slider_(shape.size, shape.hop * kOneSample, shape.size - 1), average_(shape.average) {}

  /// `pts_ns` is the item's.
  void advance(SpectrumEntry& entry, std::int64_t pts_ns) {
    slider_.advance(entry);
    if (entry.restarts) {
      averaged_ = 0;
      origin_ns_ = pts_ns;
    }
    entry.origin_ns = origin_ns_;
    if (entry.starts_run) side_ ^= 1;
    entry.averaged = static_cast<std::uint16_t>(averaged_);
    entry.side = side_;
    entry.too_short = too_short_ = (too_short_ || entry.restarts) && entry.windows == 0;
    averaged_ = (averaged_ + entry.windows) % average_;
  }

 private:
  Slider slider_;
  int average_ = 1;
  int averaged_ = 0;
  std::int64_t origin_ns_ = 0;
  std::uint8_t side_ = 0;
  bool too_short_ = true;
};

/// cuFFT's plan for all the segments that a launch has room for.
class FftPlan;

/// Allocates, so it must come before a capture. Throws if there is no memory for it.
std::shared_ptr<FftPlan> plan_fft_cuda(const SpectrumShape& shape, std::uint32_t max_rows,
                                       CUstream_st* stream);
/// In place, on the plan's stream.
void fft_cuda(const FftPlan& plan, std::byte* segments);

struct SpectrumArgs {
  Rows<SpectrumEntry> rows;
  SpectrumShape shape;
  History history;               ///< The shape's.
  std::byte* scratch = nullptr;  ///< For `max_rows` rows.
  const FftPlan* plan = nullptr;
};

void spectrum_cpu(const SpectrumArgs& args);
void spectrum_cuda(const SpectrumArgs& args, CUstream_st* stream);

}  // namespace penstock::kernels
