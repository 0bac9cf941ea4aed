#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/twin.hpp"

// Brings a decoder's picture, of any depth and subsampling, into 8-bit NV12.

namespace penstock::kernels {

struct SamplePlane {
  const std::byte* data = nullptr;  ///< The first sample that is shown.
  std::size_t pitch = 0;            ///< In bytes.
};

struct ToNv12Args {
  SamplePlane luma;
  /// Null for a grey picture. Where U and V alternate in one plane, `v` starts a sample after `u`.
  SamplePlane u;
  SamplePlane v;
  bool is_interleaved = false;
  /// Over 8, a sample is the low bits of two bytes. One that fills the high bits counts as 16.
  int bits = 8;
  // Chroma has a sample for so many powers of two of pixels, from 0 to 2.
  int chroma_shift_x = 1;
  int chroma_shift_y = 1;
  int width = 0;
  int height = 0;

  /// Aligned to 16 bytes, with room for `nv12_bytes`.
  std::byte* to = nullptr;

  PENSTOCK_TWIN int pitch() const { return divide_up(width, 16) * 16; }
  PENSTOCK_TWIN int rows() const { return height + divide_up(height, 2); }
  std::size_t nv12_bytes() const { return std::size_t{1} * pitch() * rows(); }
};

PENSTOCK_TWIN int sample_at(const ToNv12Args& args, const SamplePlane& plane, int x, int y) {
  const std::byte* row = plane.data + y * plane.pitch;
  return args.bits > 8 ? reinterpret_cast<const std::uint16_t*>(row)[x]
                       : reinterpret_cast<const std::uint8_t*>(row)[x];
}

/// Divides by 2 to the `shift`, to the nearest byte.
PENSTOCK_TWIN std::uint8_t rounded_byte(int value, int shift) {
  const int rounded = (value + (1 << shift >> 1)) >> shift;
  return static_cast<std::uint8_t>(rounded < 255 ? rounded : 255);
}

/// One byte of the result, whose chroma rows follow its luma rows.
PENSTOCK_TWIN std::uint8_t nv12_byte(const ToNv12Args& args, int x, int row) {
  if (row < args.height) return rounded_byte(sample_at(args, args.luma, x, row), args.bits - 8);
  if (!args.u.data) return 128;
  const SamplePlane& plane = x % 2 == 0 ? args.u : args.v;
  int sum = 0;
  for (int corner = 0; corner < 4; ++corner) {
    const int column = x - x % 2 + corner % 2;
    const int line = 2 * (row - args.height) + corner / 2;
    const int from_x = (column < args.width ? column : args.width - 1) >> args.chroma_shift_x;
    const int from_y = (line < args.height ? line : args.height - 1) >> args.chroma_shift_y;
    sum += sample_at(args, plane, args.is_interleaved ? 2 * from_x : from_x, from_y);
  }
  return rounded_byte(sum, args.bits - 6);
}

void to_nv12_cpu(const ToNv12Args& args);
void to_nv12_cuda(const ToNv12Args& args, CUstream_st* stream);

}  // namespace penstock::kernels
