#include "kernels/decode/to_nv12.hpp"

namespace penstock::kernels {
namespace {

constexpr int kBytes = sizeof(uint4);  // For each thread.
constexpr int kColumns = 32;
constexpr int kRows = 8;

/// If `is_nv12`, the picture is only copied, and its rows can be read in whole vectors.
__global__ void write_nv12(ToNv12Args args, bool is_nv12) {
  const int x = (blockIdx.x * kColumns + threadIdx.x) * kBytes;
  const int row = blockIdx.y * kRows + threadIdx.y;
  if (x >= args.width || row >= args.rows()) return;
  union {
    uint4 vector;
    std::uint8_t bytes[kBytes];
  } part{};
  const int row_bytes = row < args.height ? args.width : args.width + args.width % 2;
  if (is_nv12 && x + kBytes <= row_bytes) {
    const std::byte* from = row < args.height ? args.luma.data + row * args.luma.pitch
                                              : args.u.data + (row - args.height) * args.u.pitch;
    part.vector = *reinterpret_cast<const uint4*>(from + x);
  } else {
#pragma unroll
    for (int k = 0; k < kBytes; ++k) {
      if (x + k < row_bytes) part.bytes[k] = nv12_byte(args, x + k, row);
    }
  }
  *reinterpret_cast<uint4*>(args.to + std::size_t{1} * row * args.pitch() + x) = part.vector;
}

bool is_aligned(const SamplePlane& plane) {
  return (reinterpret_cast<std::uintptr_t>(plane.data) | plane.pitch) % kBytes == 0;
}

}  // namespace

void to_nv12_cuda(const ToNv12Args& args, CUstream_st* stream) {
  const bool is_nv12 = args.bits == 8 && args.is_interleaved && args.chroma_shift_x == 1 &&
                       args.chroma_shift_y == 1 && is_aligned(args.luma) && is_aligned(args.u);
  const dim3 blocks(divide_up(args.width, kColumns * kBytes), divide_up(args.rows(), kRows));
  write_nv12<<<blocks, dim3(kColumns, kRows), 0, stream>>>(args, is_nv12);
}

}  // namespace penstock::kernels
