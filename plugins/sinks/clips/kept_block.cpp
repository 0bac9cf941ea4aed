#include "plugins/sinks/clips/kept_block.hpp"

#include <algorithm>

#include "plugins/sample_encoding.hpp"
#include "plugins/sample_values.hpp"

namespace penstock {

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
  BlockFormat in_counts = format;
  in_counts.unit = 1;
  return std::ranges::any_of(sample_values(bytes.data(), length, in_counts, {}),
                             [](double count) { return static_cast<float>(count) != count; });
}

std::vector<double> KeptBlock::values() const {
  return sample_values(bytes.data(), length, format, source->info().scale);
}

}  // namespace penstock
