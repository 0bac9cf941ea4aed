#include <numeric>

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
  Player<StatsEntry> block_player(std::size_t output_bytes) {
    make_sources({{2053}, {257}, {1}},
                 {u8, i16le, i16be, i32le, i32be, f32be, cu8, ci16le, cf32le, ci8, ci16be, f64le});
    return {output_bytes, [this](std::size_t s, StatsEntry& entry) {
              entry.source = memory.copy_of(std::vector{sources[s].layout});
            }};
  }

  /// Plays the sources through `filter`, whose layout and front are filled in for each.
  void play_filter(const FilterSource& filter, FilterFront front, int block, std::size_t share,
                   const std::function<void(const Stretch&, std::size_t row_bytes)>& check) {
    const bool has_front = front.section_count > 0 || front.turn != 0;
    std::vector<Slider> sliders(sources.size(), Slider(filter.span(), filter.step, 0));
    std::vector<const FilterSource*> constants;
    std::vector<std::byte*> states;
    for (const TestSource& source : sources) {
      FilterSource own = filter;
      static_cast<SampleLayout&>(own) = static_cast<SampleLayout&>(front) = source.layout;
      if (has_front) {
        own.front = memory.copy_of(std::vector{front});
        own.encoding = front.turn != 0 || is_complex(front.encoding) ? cf32le : f32le;
        own.step_bytes = sample_bytes(own.encoding);
        own.channel_bytes = static_cast<int>(float_row_bytes(block));
        own.scales = memory.copy_of(std::vector<double>(own.channels, 1));
        own.is_marked = true;
      }
      constants.push_back(memory.copy_of(std::vector{own}));
      states.push_back(memory.poisoned(filter_history().state_bytes * source.layout.channels));
    }
    const int output_block = static_cast<int>(block * kOneSample / filter.step) + 1;
    const Player<FilterEntry> player{
        float_row_bytes(output_block),
        [&](std::size_t s, FilterEntry& entry) {
          entry.source = constants[s];
          entry.state = states[s];
          if (has_front) {
            entry.front_input = entry.input;
            entry.input = entry.front_output =
                memory.poisoned(float_row_bytes(block) * sources[s].layout.channels);
          }
          entry.fraction = sliders[s].advance(entry);
        },
        [&](const Rows<FilterEntry>& rows) {
          memory.run(FilterArgs{rows, output_block, true}, PENSTOCK_TWINS(filter));
        }};
    play(player, share, [&](const Stretch& stretch) { check(stretch, player.output_bytes); });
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
  const Value centre = block.complex ? 0 : mean;
  const auto moment = [&](auto of) {
    double sum = 0;
    for (const Value value : block.values) sum += of(value - centre);
    return sum / length;
  };
  const double second = moment([](Value away) { return std::norm(away); });
  const double fourth = moment([](Value away) { return std::pow(std::norm(away), 2); });
  const double third = moment([](Value away) { return std::pow(away.real(), 3); });
  expect_close(stats.mean, block.complex ? std::abs(mean) : mean.real(), 1e-12 * std::abs(mean));
  expect_close(stats.rms, std::sqrt(second), 1e-4);
  if (!(second > 0)) return;
  double above = 0;
  double below = 0;
  for (const Value value : block.values) {
    above = std::max(above, block.complex ? std::abs(value) : (value - mean).real());
    below = std::max(below, block.complex ? 0 : (mean - value).real());
  }
  EXPECT_NEAR(stats.above, above, 1e-4);
  EXPECT_NEAR(stats.below, below, 1e-4);
  EXPECT_NEAR(stats.skewness, block.complex ? 0 : third / std::pow(second, 1.5), 1e-5);
  EXPECT_NEAR(stats.kurtosis, fourth / second / second, 1e-5);
  const auto other = std::find_if(block.values.rbegin(), block.values.rend(),
                                  [&](Value value) { return value != block.values.back(); });
  EXPECT_EQ(stats.held, other - block.values.rbegin());
}

TEST_P(Signals, StatsMatchDoublesInEveryEncoding) {
  auto player = block_player(sizeof(SignalStats));
  player.run = [&](const Rows<StatsEntry>& rows) {
    memory.run(SignalStatsArgs{rows}, PENSTOCK_TWINS(signal_stats));
  };
  play(player, 1, check_stats);
}

/// Sample `at`, as the window that ends at `last` sees it.
Value seen(std::span<const Value> values, int at, int last) {
  while (at < 0 || at > last) at = last == 0 ? 0 : at < 0 ? -at : 2 * last - at;
  return values[is_finite(values[at]) ? at : at - 1];
}

Value weighed(std::span<const Value> values, std::span<const double> weights, int last) {
  Value sum;
  for (int at = last + 1 - static_cast<int>(weights.size()); const double weight : weights) {
    sum += weight * seen(values, at++, last);
  }
  return sum;
}

/// `expected_at` takes an output's place. Each sample that is not finite spoils one output.
void check_outputs(const Stretch& stretch, std::size_t row_bytes, std::int64_t step, bool complex,
                   double slack, const std::function<Value(std::int64_t)>& expected_at) {
  int start = 0;
  std::int64_t place = 0;
  for (const Output& item : stretch.items) {
    const auto own = stretch.values.subspan(start, item.entry.length);
    start += item.entry.length;
    auto spoilt = std::ssize(own) - std::ranges::count_if(own, is_finite);
    for (int i = 0; i < item.entry.windows; ++i, place += step) {
      const std::size_t row = stretch.channel * row_bytes;
      const Value value = complex ? read_at<std::complex<float>>(item.rows, row + 8L * i)
                                  : read_at<float>(item.rows, row + 4L * i);
      if (!is_finite(value)) {
        --spoilt;
        continue;
      }
      const Value expected = expected_at(place);
      ASSERT_LE(std::abs(value - expected), 3e-7 * std::abs(expected) + slack)
          << place / kOneSample;
    }
    EXPECT_EQ(spoilt, 0);
    EXPECT_EQ(place, (start * kOneSample + step - 1) / step * step);
  }
}

TEST_P(Signals, FilterIsContinuousAcrossItemsAndJobs) {
  struct Case {
    int block, taps, phases;
    double step;
    std::size_t share;
  };
  for (const Case& each : {Case{531, 12, 0, 1, 1},
                           {1543, 31, 0, 3, 2},
                           {37, 101, 0, 5, 1},
                           {37, 101, 0, 5, 4},
                           {41, 3, 0, 7, 3},
                           {700, 1501, 0, 2, 2},
                           {531, 21, 5, 0.37, 2},
                           {1543, 9, 3, 2.756, 1}}) {
    const int block = each.block;
    SCOPED_TRACE(block);
    make_sources({{block, block, 2, 0, 1, block - 1}, {5}, {block, 3}}, {i32be, cu8});
    // Not symmetric, so that their order shows.
    std::vector<double> weights;
    for (int i = 0; i < each.taps * (each.phases + 1); ++i)
      weights.push_back(std::sin(i + 1.0) / each.taps);
    FilterSource filter;
    filter.weights = memory.copy_of(weights);
    filter.taps = each.taps;
    filter.phases = each.phases;
    filter.step = static_cast<std::int64_t>(each.step * kOneSample);
    play_filter(filter, {}, block, each.share, [&](const Stretch& stretch, std::size_t row_bytes) {
      check_outputs(
          stretch, row_bytes, filter.step, stretch.complex, 1e-6, [&](std::int64_t place) {
            const double phase = static_cast<double>(place % kOneSample * each.phases) / kOneSample;
            const auto at_phase = [&](double whole) {
              const auto set = std::span(weights).subspan(
                  static_cast<std::size_t>(whole) * each.taps, each.taps);
              return weighed(stretch.values, set, static_cast<int>(place / kOneSample));
            };
            const Value low = at_phase(std::floor(phase));
            return low + (phase - std::floor(phase)) * (at_phase(std::ceil(phase)) - low);
          });
    });
  }
}

TEST_P(Signals, TheEnvelopeIsTheAnalyticSignalsMagnitude) {
  const std::vector<double> weights = design_hilbert(43, 9);
  FilterSource filter;
  filter.weights = memory.copy_of(weights);
  filter.taps = 43;
  filter.gives_envelope = true;
  make_sources({{1301, 1301, 2, 0, 30}, {5, 9}}, {i16le});
  play_filter(filter, {}, 1301, 2, [&](const Stretch& stretch, std::size_t row_bytes) {
    check_outputs(stretch, row_bytes, kOneSample, false, 1e-6, [&](std::int64_t place) {
      const auto last = static_cast<int>(place / kOneSample);
      return std::hypot(seen(stretch.values, last - 21, last).real(),
                        weighed(stretch.values, weights, last).real());
    });
  });
}

/// One sample after another, with no strands.
Signal through_front(std::span<const Value> values, const FilterFront& front, bool complex) {
  Signal signal;
  Value held;
  for (const Value value : values) {
    held = is_finite(value) ? value : held;
    const double cycles = static_cast<double>(front.turn * signal.size()) * 0x1p-64;
    signal.push_back(front.turn == 0 ? held
                                     : held * std::polar(complex ? 1.0 : 2.0, 2 * pi * cycles));
  }
  for (const Section& section : std::span(front.sections).first(front.section_count)) {
    SectionState re{0, signal[0].real()};
    SectionState im{0, signal[0].imag()};
    for (int at = 0; Value & value : signal) {
      const SectionStep step(section, corner_at(section, at++));
      value = {step(re, value.real()), step(im, value.imag())};
    }
  }
  return signal;
}

TEST_P(Signals, AFrontInStrandsEqualsOneSampleAfterAnother) {
  FilterSource filter;
  filter.weights = memory.copy_of(std::vector{1.0});
  filter.taps = 1;
  FilterFront front;
  front.sections = {make_section(0.01, 0.77, Section::Output::sum, 0.3),
                    make_section(0.02, 1.85, Section::Output::high),
                    make_section(0.7, 0.1, Section::Output::band, 0.2),
                    make_section(0.9, 2, Section::Output::low)};
  front.section_count = 4;
  for (const std::size_t share : {1, 3}) {
    front.turn = share == 1 ? 0 : 0x0123456789abcdef;
    make_sources({{4500, 4500, 2, 0, 33, 2049}, {5}, {400, 400, 64}}, {i16be, cu8});
    play_filter(filter, front, 4500, share, [&](const Stretch& stretch, std::size_t row_bytes) {
      const Signal expected = through_front(stretch.values, front, stretch.complex);
      check_outputs(stretch, row_bytes, kOneSample, stretch.complex || front.turn != 0, 1e-9,
                    [&](std::int64_t place) { return expected[place / kOneSample]; });
    });
  }
}

/// Two-sided, at a rate of `size`, by the definition. It is empty if a sample is not finite.
std::vector<double> density_of(std::span<const Value> segment, int size, bool complex) {
  if (!std::ranges::all_of(segment, is_finite)) return {};
  const Value mean = complex ? 0 : mean_of(segment);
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
  // The offset of complex samples is a carrier, and the highest peak.
  EXPECT_NEAR(read_at<Peak>(spectrum, sizeof head).hz,
              complex ? 0 : TestSource::kCycles * shape.size, 0.1 * resolution);
  for (int i = 1; i < head.peaks; ++i) {
    EXPECT_LE(read_at<Peak>(spectrum, sizeof head + i * sizeof(Peak)).amplitude,
              read_at<Peak>(spectrum, sizeof head + (i - 1) * sizeof(Peak)).amplitude);
  }
}

void check_spectra(const Stretch& stretch, const SpectrumShape& shape) {
  const auto length = static_cast<int>(stretch.values.size());
  std::vector<std::vector<double>> segments;
  for (int at = 0; at + shape.size <= length; at += shape.hop) {
    segments.push_back(
        density_of(stretch.values.subspan(at, shape.size), shape.size, stretch.complex));
  }
  if (segments.empty() && length >= kMinSegment) {
    segments.push_back(density_of(stretch.values, shape.size, stretch.complex));
  }
  const auto spectra = spectra_of(stretch, shape);
  ASSERT_EQ(std::ssize(spectra), divide_up(static_cast<int>(segments.size()), shape.average));
  std::span<const std::vector<double>> left = segments;
  for (const auto& spectrum : spectra) {
    const std::size_t count = std::min<std::size_t>(shape.average, left.size());
    EXPECT_EQ(read_at<SpectrumHead>(spectrum, 0).padding, std::max(shape.size - length, 0));
    EXPECT_EQ(read_at<SpectrumHead>(spectrum, 0).position,
              (std::ssize(segments) - std::ssize(left)) * shape.hop);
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
    const Player<SpectrumEntry> player{
        shape.result_bytes(),
        [&](std::size_t s, SpectrumEntry& entry) {
          entry.source = constants[s];
          entry.state = states[s];
          sliders[s].advance(entry, 0);
        },
        [&](const Rows<SpectrumEntry>& rows) {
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
