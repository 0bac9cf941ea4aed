#pragma once

#include <array>

#include "kernels/signal/samples.hpp"
#include "pipeline/api/item.hpp"

namespace penstock {

/// Neither layer may include the other, so each has its own list.
constexpr kernels::Encoding encoding_of(SampleFormat format) {
  using enum kernels::Encoding;
  constexpr std::array kByFormat{u8,  i16le,  i16be,  i32le, i32be,  f32le, f32be,
                                 cu8, ci16le, cf32le, ci8,   ci16be, f64le};
  return kByFormat.at(static_cast<std::size_t>(format));
}

}  // namespace penstock
