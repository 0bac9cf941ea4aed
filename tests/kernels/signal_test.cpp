#include <numeric>

#include "kernels/signal/envelope.hpp"
#include "kernels/signal/filter.hpp"
#include "kernels/signal/signal_stats.hpp"
#include "kernels/signal/spectrum.hpp"
#include "tests/kernels/streams.hpp"

namespace penstock::kernels {
namespace {

using enum Encoding;
using std::numbers::pi;

bool is_finite(Value value) {
  return std::isfinite(std::abs(value));
}

Value mean_of(std::span<const Value> values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

/// NaN is expected by NaN.
void expect_close(double value, double expected, double slack) {
  if (std::isnan(expected)) {
    EXPECT_TRUE(std::isnan(value)) << value;
  } else {
    EXPECT_NEAR(value, expected, slack);
  }
}

/// A channel's samples from one restart to the next, and the items that they came in.
struct Stretch {
  std::span<const Value> values;
  std::span<const Output> items;
  int channel;
  bool complex;
};

class Signals : public TwinTest {
 protected:
  /// The first source has a NaN at the very end of its first item, and an infinity in its second.
  void make_sources(const Stretches& script, const std::vector<Encoding>& encodings) {
    stretches = script;
    int length = 0;
    for (const auto& items : stretches) length += std::reduce(items.begin(), items.end());
    sources.clear();
    sources.emplace_back(memory, f32le, 3, length);
    sources[0].spoil(1, stretches[0][0] - 1, NAN);
    sources[0].spoil(2, stretches[0][0], INFINITY);
    for (const Encoding encoding : encodings) {
      sources.emplace_back(memory, encoding, 1 + static_cast<int>(encoding) % 2, length);
    }
  }

  template <class Entry>
  void play(const Player<Entry>& player, std::size_t share,
            const std::function<void(const Stretch&)>& check) {
    const auto outputs = player.play(memory, sources, stretches, share);
    for (std::size_t s = 0; s < sources.size(); ++s) {
      const SampleLayout& layout = sources[s].layout;
      for (int channel = 0; channel < layout.channels; ++channel) {
        std::span<const Value> values = sources[s].values[channel];
        std::span<const Output> items = outputs[s];
        for (const auto& lengths : stretches) {
          SCOPED_TRACE(testing::Message() << "share " << share << ", source " << s << ", channel "
                                          << channel << ", items left " << items.size());
          const int length = std::reduce(lengths.begin(), lengths.end());
          check({values.first(length), items.first(lengths.size()), channel,
                 is_complex(layout.encoding)});
          ASSERT_FALSE(HasFailure());
          values = values.subspan(length);
          items = items.subspan(lengths.size());
        }
      }
    }
  }

  /// For a kernel that needs nothing of a source but its layout.
  Player<BlockEntry> block_player(std::size_t output_bytes) {
    make_sources({{2053}, {257}, {1}},
                 {u8, i16le, i16be, i32le, i32be, f32be, cu8, ci16le, cf32le});
    return {output_bytes, [this](std::size_t s, StreamEntry& entry) {
              entry.source = memory.copy_of(std::vector{sources[s].layout});
            }};
  }

  Memory memory{GetParam()};
  Stretches stretches;
  std::vector<TestSource> sources;
};
PENSTOCK_TEST_BOTH_TWINS(Signals);

void check_stats(const Stretch& block) {
  const auto stats = read_at<SignalStats>(block.items[0].rows, block.channel * sizeof(SignalStats));
  const auto length = static_cast<double>(block.values.size());
  EXPECT_EQ(stats.samples, length);
  EXPECT_EQ(stats.non_finite, stats.samples - std::ranges::count_if(block.values, is_finite));
  const Value mean = stats.non_finite > 0 ? NAN : mean_of(block.values);
  double second = 0;
  double fourth = 0;
  double peak = 0;
  for (const Value value : block.values) {
    second += std::norm(value - mean) / length;
    fourth += std::pow(std::norm(value - mean), 2) / length;
    peak = std::max(std::abs(value - mean), peak);
  }
  expect_close(stats.mean, block.complex ? std::abs(mean) : mean.real(), 1e-12 * std::abs(mean));
  expect_close(stats.rms, std::sqrt(second), 1e-4);
  expect_close(stats.peak, peak, 1e-4);
  expect_close(stats.crest, peak / std::sqrt(second), 1e-5);
  expect_close(stats.kurtosis, (block.complex ? 1.5 : 1) * fourth / second / second, 1e-5);
}

TEST_P(Signals, StatsMatchDoublesInEveryEncoding) {
  auto player = block_player(sizeof(SignalStats));
  player.run = [&](const Rows<BlockEntry>& rows) {
    memory.run(SignalStatsArgs{rows}, PENSTOCK_TWINS(signal_stats));
  };
  play(player, 1, check_stats);
}

TEST_P(Signals, EnvelopeIsTheMagnitude) {
  constexpr int kBlock = 2053;
  auto player = block_player(float_row_bytes(kBlock));
  player.run = [&](const Rows<BlockEntry>& rows) {
    memory.run(EnvelopeArgs{rows, kBlock}, PENSTOCK_TWINS(envelope));
  };
  play(player, 2, [&](const Stretch& block) {
    for (std::size_t i = 0; i < block.values.size(); ++i) {
      const auto value = read_at<float>(block.items[0].rows,
                                        block.channel * player.output_bytes + i * sizeof(float));
      ASSERT_EQ(std::isfinite(value), is_finite(block.values[i]));
      if (!std::isfinite(value)) continue;
      ASSERT_FLOAT_EQ(value, static_cast<float>(std::abs(block.values[i])));
    }
  });
}

void check_filtered(const Stretch& stretch, const std::vector<double>& weights, int decimate,
                    std::size_t row_bytes) {
  const auto taps = static_cast<int>(weights.size());
  int start = 0;
  int at = 0;
  for (const Output& item : stretch.items) {
    const auto own = stretch.values.subspan(start, item.entry.length);
    start += item.entry.length;
    auto spoilt = std::ssize(own) - std::ranges::count_if(own, is_finite);
    for (int i = 0; i < item.entry.windows; ++i, at += decimate) {
      Value expected;
      for (int back = 0; back < std::min(taps, at + 1); ++back) {
        const Value input = stretch.values[at - back];
        if (is_finite(input)) expected += weights[taps - 1 - back] * input;
      }
      const std::size_t row = stretch.channel * row_bytes;
      const Value value = stretch.complex ? read_at<std::complex<float>>(item.rows, row + 8L * i)
                                          : read_at<float>(item.rows, row + 4L * i);
      if (!is_finite(value)) {
        --spoilt;
      } else {
        ASSERT_LE(std::abs(value - expected), 1e-7 * std::abs(expected) + 1e-6) << at;
      }
    }
    EXPECT_EQ(spoilt, 0);
    EXPECT_EQ(at, divide_up(start, decimate) * decimate);
  }
}

TEST_P(Signals, FilterIsContinuousAcrossItemsAndJobs) {
  struct Case {
    int block, taps, decimate;
    std::size_t share;
  };
  for (const auto [block, taps, decimate, share] :
       {Case{531, 12, 1, 1}, {1543, 31, 3, 2}, {37, 101, 5, 1}, {37, 101, 5, 4}, {41, 3, 7, 3}}) {
    SCOPED_TRACE(block);
    make_sources({{block, block, 2, 0, 1, block - 1}, {5}, {block, 3}}, {i32be, cu8});
    // Not symmetric, so that their order shows.
    std::vector<double> weights(taps);
    for (int i = 0; i < taps; ++i) weights[i] = std::sin(i + 1.0) / taps;
    std::vector<Slider> sliders(sources.size(), filter_slider(taps, decimate));
    std::vector<const FilterSource*> constants;
    std::vector<std::byte*> states;
    for (const TestSource& source : sources) {
      constants.push_back(
          memory.copy_of(std::vector{FilterSource{source.layout, memory.copy_of(weights), taps}}));
      states.push_back(memory.poisoned(filter_history().state_bytes * source.layout.channels));
    }
    const int output_block = divide_up(block, decimate);
    const Player<StreamEntry> player{float_row_bytes(output_block),
                                     [&](std::size_t s, StreamEntry& entry) {
                                       entry.source = constants[s];
                                       entry.state = states[s];
                                       sliders[s].advance(entry);
                                     },
                                     [&, step = decimate](const Rows<StreamEntry>& rows) {
                                       memory.run(FilterArgs{rows, step, output_block},
                                                  PENSTOCK_TWINS(filter));
                                     }};
    play(player, share, [&, step = decimate](const Stretch& stretch) {
      check_filtered(stretch, weights, step, player.output_bytes);
    });
  }
}

/// Two-sided, at a rate of `size`, by the definition. It is empty if a sample is not finite.
std::vector<double> density_of(std::span<const Value> segment, int size) {
  if (!std::ranges::all_of(segment, is_finite)) return {};
  const Value mean = mean_of(segment);
  const auto length = static_cast<int>(segment.size());
  Signal turns(size);
  Signal windowed(length);
  double squares = 0;
  for (int i = 0; i < size; ++i) turns[i] = std::polar(1.0, -2 * pi * i / size);
  for (int i = 0; i < length; ++i) {
    const double hann = 0.5 - 0.5 * std::cos(2 * pi * i / length);
    windowed[i] = hann * (segment[i] - mean);
    squares += hann * hann;
  }
  std::vector<double> density(size);
  for (int bin = 0; bin < size; ++bin) {
    Value sum;
    for (int i = 0; i < length; ++i) sum += windowed[i] * turns[bin * i % size];
    density[bin] = std::norm(sum) / squares / size;
  }
  return density;
}

/// The spectra that stand: the complete ones, and the last if it is not.
std::vector<std::vector<std::byte>> spectra_of(const Stretch& stretch, const SpectrumShape& shape) {
  std::vector<std::vector<std::byte>> spectra;
  for (const Output& item : stretch.items) {
    for (int i = 0; i < shape.spectra(); ++i) {
      const std::size_t at = stretch.channel * shape.result_bytes() + i * shape.spectrum_bytes();
      if (read_at<int>(item.rows, at) == 0) continue;
      if (!spectra.empty() && !read_at<SpectrumHead>(spectra.back(), 0).complete)
        spectra.pop_back();
      spectra.emplace_back(item.rows.data() + at, item.rows.data() + at + shape.spectrum_bytes());
    }
  }
  return spectra;
}

constexpr std::array<Band, 9> kBands{
    {{0, 1}, {1, 2}, {2, 9}, {3, 4}, {4, 5}, {5, 6}, {6, 7}, {7, 8}, {0, 9}}};

void check_spectrum(const std::vector<std::byte>& spectrum, const SpectrumShape& shape,
                    bool complex, std::span<const std::vector<double>> segments) {
  const auto head = read_at<SpectrumHead>(spectrum, 0);
  ASSERT_EQ(head.segments, std::ssize(segments));
  ASSERT_EQ(head.non_finite, std::ranges::count(segments, std::vector<double>{}));
  const auto density = [&](int bin) {
    double sum = 0;
    for (const auto& one : segments) sum += one.empty() ? 0 : one[(bin + shape.size) % shape.size];
    const double sides = complex || bin == 0 || 2 * bin == shape.size ? 1 : 2;
    return sides * sum / (head.segments - head.non_finite);
  };
  for (int i = 0; i < shape.bins(complex); ++i) {
    const double expected = density(shape.lowest_bin(complex) + i);
    expect_close(read_at<float>(spectrum, shape.psd_offset() + i * sizeof(float)), expected,
                 1e-4 * expected + 1e-6);
  }
  for (std::size_t i = 0; i < kBands.size(); ++i) {
    double power = 0;
    for (int bin = kBands[i].first; bin < kBands[i].end; ++bin) power += density(bin);
    expect_close(read_at<float>(spectrum, shape.bands_offset() + i * sizeof(float)),
                 std::sqrt(power), 1e-4);
  }
  if (head.non_finite == head.segments) {
    EXPECT_EQ(head.peaks, 0);
    return;
  }
  ASSERT_GE(head.peaks, 1);
  const double resolution = 1.0 * shape.size / (shape.size - head.padding);
  EXPECT_NEAR(read_at<Peak>(spectrum, sizeof head).hz, TestSource::kCycles * shape.size,
              0.1 * resolution);
  for (int i = 1; i < head.peaks; ++i) {
    EXPECT_LE(read_at<Peak>(spectrum, sizeof head + i * sizeof(Peak)).amplitude,
              read_at<Peak>(spectrum, sizeof head + (i - 1) * sizeof(Peak)).amplitude);
  }
}

void check_spectra(const Stretch& stretch, const SpectrumShape& shape) {
  const auto length = static_cast<int>(stretch.values.size());
  std::vector<std::vector<double>> segments;
  for (int at = 0; at + shape.size <= length; at += shape.hop) {
    segments.push_back(density_of(stretch.values.subspan(at, shape.size), shape.size));
  }
  if (segments.empty() && length >= kMinSegment) {
    segments.push_back(density_of(stretch.values, shape.size));
  }
  const auto spectra = spectra_of(stretch, shape);
  ASSERT_EQ(std::ssize(spectra), divide_up(static_cast<int>(segments.size()), shape.average));
  std::span<const std::vector<double>> left = segments;
  for (const auto& spectrum : spectra) {
    const std::size_t count = std::min<std::size_t>(shape.average, left.size());
    EXPECT_EQ(read_at<SpectrumHead>(spectrum, 0).padding, std::max(shape.size - length, 0));
    check_spectrum(spectrum, shape, stretch.complex, left.first(count));
    left = left.subspan(count);
  }
}

TEST_P(Signals, SpectraMatchTheDefinitionAcrossItemsAndJobs) {
  struct Case {
    SpectrumShape shape;
    std::size_t share;
  };
  // Segments as long as a block, within one, and across several.
  for (const Case& each : {Case{{64, 64, 64, 1, 3, true}, 2},
                           {{101, 45, 30, 2, 3, true}, 1},
                           {{101, 32, 32, 7, 1, true}, 3},
                           {{211, 540, 135, 3, 2, true}, 1},
                           {{37, 77, 77, 2, 2, true}, 5}}) {
    const SpectrumShape& shape = each.shape;
    SCOPED_TRACE(shape.size);
    const int block = shape.block;
    make_sources(
        {{block, block, block, 2, 0, block, block - 1, block, 1}, {9, 20}, {7}, {block, block}},
        {i32le, ci16le});
    const WindowTerms hann{0.5, 0.5};
    SpectrumSource constant{{}, hann};
    constant.window = memory.copy_of(make_window(hann, shape.size));
    constant.fits = memory.copy_of(std::vector{fit_peaks(hann)});
    constant.bands = memory.copy_of(std::vector(kBands.begin(), kBands.end()));
    constant.band_count = kBands.size();
    constant.bin_hz = 1;
    constant.min_bin = -shape.size;
    constant.max_bin = shape.size;
    std::vector<SpectrumSlider> sliders(sources.size(), SpectrumSlider(shape));
    std::vector<const SpectrumSource*> constants;
    std::vector<std::byte*> states;
    for (const TestSource& source : sources) {
      static_cast<SampleLayout&>(constant) = source.layout;
      constants.push_back(memory.copy_of(std::vector{constant}));
      states.push_back(memory.poisoned(shape.history().state_bytes * source.layout.channels));
    }
    const Player<StreamEntry> player{
        shape.result_bytes(),
        [&](std::size_t s, StreamEntry& entry) {
          entry.source = constants[s];
          entry.state = states[s];
          sliders[s].advance(entry);
        },
        [&](const Rows<StreamEntry>& rows) {
          std::shared_ptr<FftPlan> plan;
#ifdef PENSTOCK_WITH_CUDA
          if (GetParam() == Twin::cuda) plan = plan_fft_cuda(shape, rows.max_rows, nullptr);
#endif
          std::byte* scratch = memory.poisoned(shape.scratch_bytes() * rows.max_rows);
          memory.run(SpectrumArgs{rows, shape, shape.history(), scratch, plan.get()},
                     PENSTOCK_TWINS(spectrum));
        }};
    play(player, each.share, [&](const Stretch& stretch) { check_spectra(stretch, shape); });
  }
}

}  // namespace
}  // namespace penstock::kernels
