#include "plugins/stages/sample_input.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <stdexcept>

#include "pipeline/api/log.hpp"
#include "plugins/sample_encoding.hpp"

namespace penstock {
namespace {

void check_length(const char* list, std::size_t length, std::size_t channels) {
  if (length == channels) return;
  throw std::invalid_argument(concat("the length of ", list, " is ", length,
                                     ", but the source has ", channels,
                                     channels == 1 ? " channel" : " channels"));
}

}  // namespace

kernels::SampleLayout layout_of(BindContext& context, const Shape& input) {
  const BlockFormat& format = context.input.block;
  const SourceInfo& source = context.source;
  if (source.scale.size() > 1) check_length("scale", source.scale.size(), format.channels);
  if (!source.channel_names.empty()) {
    check_length("channel_names", source.channel_names.size(), format.channels);
  }

  const bool raw = context.input.raw;
  std::vector<double> scales(format.channels, format.unit);
  for (std::size_t channel = 0; raw && !source.scale.empty() && channel < scales.size();
       ++channel) {
    scales[channel] *= source.scale[channel % source.scale.size()];
  }
  const kernels::Encoding encoding = encoding_of(format.samples);
  const int bytes = sample_bytes(encoding);
  const auto channels = static_cast<int>(format.channels);
  return {.encoding = encoding,
          .channels = channels,
          .step_bytes = raw ? bytes * channels : bytes,
          .channel_bytes = raw ? bytes : static_cast<int>(kernels::float_row_bytes(input.block)),
          .scales = context.upload<double>(scales),
          .is_marked = !raw};
}

void give_floats(BindContext& context, bool complex) {
  context.output.raw = false;
  context.output.block.samples = complex ? SampleFormat::cf32le : SampleFormat::f32le;
  context.output.block.unit = 1;
}

Param db_reference_param(const std::string& gives) {
  return Param::real("db_reference",
                     concat("Adds ", gives, " in dB over this, such as 20e-6 for sound in Pa."))
      .range(1e-30, 1e30)
      .per_source();
}

double db_reference_of(const Setting& params) {
  const Setting& given = params["db_reference"];
  return given.is_set() ? given.real() : 0;
}

float decibels(double level, double reference) {
  return static_cast<float>(20 * std::log10(std::max(level / reference, 1e-15)));
}

void check_within_nyquist(const std::string& what, double hz, double rate_hz) {
  if (std::abs(hz) <= rate_hz / 2) return;
  throw std::invalid_argument(concat(std::setprecision(10), what, " is ", hz, ", but samples at ",
                                     rate_hz, " Hz hold nothing beyond ", rate_hz / 2, " Hz"));
}

}  // namespace penstock
