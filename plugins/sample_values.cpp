#include "plugins/sample_values.hpp"

#include "kernels/signal/row.hpp"
#include "plugins/sample_encoding.hpp"

namespace penstock {

std::vector<double> sample_values(const std::byte* counts, std::uint32_t length,
                                  const BlockFormat& format, std::span<const double> scale) {
  const kernels::Encoding encoding = encoding_of(format.samples);
  const int bytes = kernels::sample_bytes(encoding);
  const auto channels = static_cast<int>(format.channels);
  const kernels::SampleLayout layout{.encoding = encoding,
                                     .channels = channels,
                                     .step_bytes = bytes * channels,
                                     .channel_bytes = bytes};
  kernels::BlockEntry entry{};
  entry.source = &layout;
  entry.input = counts;
  const std::size_t parts = kernels::is_complex(encoding) ? 2 : 1;
  std::vector<double> values(parts * length * format.channels);
  for (int channel = 0; channel < channels; ++channel) {
    const double unit = format.unit * (scale.empty() ? 1 : scale[channel % scale.size()]);
    kernels::read_item(entry, channel, 0, 0, static_cast<int>(length),
                       [&](std::size_t at, kernels::Sample sample) {
                         const std::size_t place = (at * format.channels + channel) * parts;
                         values[place] = sample.re * unit;
                         if (parts == 2) values[place + 1] = sample.im * unit;
                       });
  }
  return values;
}

}  // namespace penstock
