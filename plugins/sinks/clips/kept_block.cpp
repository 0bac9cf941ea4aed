#include "plugins/sinks/clips/kept_block.hpp"

#include "kernels/signal/row.hpp"
#include "plugins/sample_encoding.hpp"

namespace penstock {
namespace {

/// Calls `use(channel, at, counts)` for each sample, through the loader that the stages have.
template <class Use>
void read_counts(const KeptBlock& block, Use use) {
  const kernels::Encoding encoding = encoding_of(block.format.samples);
  const int bytes = kernels::sample_bytes(encoding);
  const auto channels = static_cast<int>(block.format.channels);
  const kernels::SampleLayout layout{.encoding = encoding,
                                     .channels = channels,
                                     .step_bytes = bytes * channels,
                                     .channel_bytes = bytes};
  kernels::BlockEntry entry{};
  entry.source = &layout;
  entry.input = block.bytes.data();
  for (int channel = 0; channel < channels; ++channel) {
    kernels::read_item(entry, channel, 0, 0, static_cast<int>(block.length),
                       [&](int at, kernels::Sample counts) { use(channel, at, counts); });
  }
}

}  // namespace

KeptBlock::KeptBlock(const SourceInfo& from, const SampleBlock& block)
    : source(from.handle.lock()),
      bytes(block.bytes.begin(), block.bytes.end()),
      format(block.format),
      length(block.length),
      position(block.position),
      time_ns(block.time_ns) {}

bool KeptBlock::is_complex() const {
  return kernels::is_complex(encoding_of(format.samples));
}

bool KeptBlock::needs_doubles() const {
  if (format.samples == SampleFormat::f64le) return true;
  if (format.samples != SampleFormat::i32le && format.samples != SampleFormat::i32be) return false;
  bool needs = false;
  read_counts(*this, [&](int /*channel*/, int /*at*/, kernels::Sample counts) {
    needs = needs || static_cast<float>(counts.re) != counts.re;
  });
  return needs;
}

std::vector<double> KeptBlock::values() const {
  const std::vector<double>& scale = source->info().scale;
  std::vector<double> units(format.channels, format.unit);
  for (std::size_t channel = 0; !scale.empty() && channel < units.size(); ++channel) {
    units[channel] *= scale[channel % scale.size()];
  }
  const std::size_t parts = is_complex() ? 2 : 1;
  std::vector<double> values(parts * length * format.channels);
  read_counts(*this, [&](std::size_t channel, std::size_t at, kernels::Sample counts) {
    const std::size_t place = (at * format.channels + channel) * parts;
    values[place] = counts.re * units[channel];
    if (parts == 2) values[place + 1] = counts.im * units[channel];
  });
  return values;
}

}  // namespace penstock
