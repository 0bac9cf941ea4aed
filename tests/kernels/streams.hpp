#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <functional>
#include <numbers>
#include <random>
#include <span>

#include "kernels/signal/samples.hpp"
#include "tests/kernels/twin_test.hpp"

// Scripted sources of samples, cut into items and jobs as the runtime would.

namespace penstock::kernels {

using Value = std::complex<double>;
using Signal = std::vector<Value>;

/// The items of a stretch continue each other, and each stretch is a restart.
using Stretches = std::vector<std::vector<int>>;

/// Each channel has an offset, a tone of `kCycles` a sample and some noise.
class TestSource {
 public:
  static constexpr double kCycles = 0.2137;

  TestSource(Memory& memory, Encoding encoding, int channels, int length) : values(channels) {
    const int bytes = sample_bytes(encoding);
    std::vector<double> scales(channels);
    for (int channel = 0; channel < channels; ++channel) scales[channel] = 0.3 - 0.7 * channel;
    layout = {encoding, channels, bytes * channels, bytes, memory.copy_of(scales)};

    std::mt19937 random(static_cast<unsigned>(encoding));
    std::uniform_real_distribution<double> noise(-3, 3);
    for (int at = 0; at < length; ++at) {
      for (int channel = 0; channel < channels; ++channel) {
        const Value tone = std::polar(40.0, 2 * std::numbers::pi * kCycles * at + channel);
        const double re = append(tone.real() + noise(random));
        const double im = is_complex(encoding) ? append(tone.imag() + noise(random)) : 0;
        values[channel].push_back(Value(re, im) * scales[channel]);
      }
    }
  }

  /// For little-endian floats.
  void spoil(int channel, int at, float value) {
    std::memcpy(&interleaved[at * layout.step_bytes + channel * layout.channel_bytes], &value,
                sizeof value);
    values[channel][at] = value;
  }

  SampleLayout layout;
  std::vector<Signal> values;  ///< By channel, scaled.
  std::vector<std::byte> interleaved;

 private:
  template <class T>
  double append_as(double value, bool big_endian = false) {
    const auto count = static_cast<T>(value);
    const auto bytes = std::as_bytes(std::span(&count, 1));
    for (std::size_t i = 0; i < sizeof count; ++i) {
      interleaved.push_back(bytes[big_endian ? sizeof count - 1 - i : i]);
    }
    return count;
  }

  /// Returns the count. The offset of 32-bit ones is more than a float can resolve.
  double append(double value) {
    using enum Encoding;
    const Encoding as = layout.encoding;
    if (as == u8 || as == cu8) return append_as<std::uint8_t>(value + 150) - (as == u8 ? 0 : 127.5);
    if (as == i32le || as == i32be) return append_as<std::int32_t>(value - 1e9, as == i32be);
    if (as == f32le || as == f32be || as == cf32le) return append_as<float>(value + 9, as == f32be);
    if (as == ci8) return append_as<std::int8_t>(value - 20);
    if (as == f64le) return append_as<double>(value + 1e9);
    return append_as<std::int16_t>(value - 300, as == i16be || as == ci16be);
  }
};

/// What a kernel wrote for one item.
struct Output {
  StreamEntry entry;  ///< As it was prepared.
  std::vector<std::byte> rows;
};

/// One kernel under test.
template <class Entry>
struct Player {
  std::size_t output_bytes = 0;
  std::function<void(std::size_t source, Entry&)> prepare;
  std::function<void(const Rows<Entry>&)> run;

  /// Returns each source's items. Source `s` gives a job `share + s` of them. The first job is
  /// empty, and every launch has a row to spare.
  std::vector<std::vector<Output>> play(Memory& memory, const std::vector<TestSource>& sources,
                                        const Stretches& stretches, std::size_t share) const {
    std::vector<std::vector<Output>> outputs(sources.size());
    for (std::size_t s = 0; s < sources.size(); ++s)
      outputs[s] = cut(memory, sources[s], stretches);
    run({memory.table_of(std::vector<Entry>{}), 1});
    for (std::size_t job = 0; job * share < outputs[0].size(); ++job) {
      std::vector<Entry> entries;
      std::uint32_t rows = 0;
      for (std::size_t s = 0; s < sources.size(); ++s) {
        const std::size_t first = job * (share + s);
        for (std::size_t i = first; i < std::min(first + share + s, outputs[s].size()); ++i) {
          Entry entry;
          static_cast<BlockEntry&>(entry) = static_cast<const BlockEntry&>(outputs[s][i].entry);
          entry.first_row = static_cast<std::uint16_t>(rows);
          entry.starts_run = i == first;
          prepare(s, entry);
          entries.push_back(entry);
          if constexpr (std::derived_from<Entry, StreamEntry>) {
            outputs[s][i].entry = static_cast<const StreamEntry&>(entry);
          }
          rows += sources[s].layout.channels;
        }
      }
      run({memory.table_of(entries), rows + 1});
    }
    for (auto& items : outputs) {
      for (Output& item : items) item.rows = memory.read(item.entry.output, item.rows.size());
    }
    return outputs;
  }

 private:
  std::vector<Output> cut(Memory& memory, const TestSource& source,
                          const Stretches& stretches) const {
    std::vector<Output> items;
    auto from = source.interleaved.begin();
    for (const auto& lengths : stretches) {
      for (const int& length : lengths) {
        Output& item = items.emplace_back();
        const auto to = from + std::ptrdiff_t{length} * source.layout.step_bytes;
        item.rows.resize(output_bytes * source.layout.channels);
        item.entry.input = length > 0 ? memory.copy_of(std::vector(from, to)) : nullptr;
        item.entry.output = memory.poisoned(item.rows.size());
        item.entry.length = length;
        item.entry.restarts = &length == lengths.data();
        from = to;
      }
    }
    return items;
  }
};

template <class T>
T read_at(const std::vector<std::byte>& bytes, std::size_t offset) {
  T value;
  std::memcpy(&value, &bytes.at(offset), sizeof value);
  return value;
}

}  // namespace penstock::kernels
