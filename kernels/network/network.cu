#include "kernels/network/steps.hpp"

// A grid's y is the group. Arguments are indexed at run time, so they stay in constant memory.

namespace penstock::kernels {
namespace {

constexpr int kThreads = 256;
constexpr int kWarp = 32;

__device__ unsigned thread_index() {
  return blockIdx.x * kThreads + threadIdx.x;
}

dim3 grid_for(std::int64_t threads, const Groups& groups) {
  return dim3(static_cast<unsigned>((threads + kThreads - 1) / kThreads), groups.most);
}

__global__ void __launch_bounds__(kThreads, 4)
    map(const __grid_constant__ MapArgs args, unsigned count) {
  if (thread_index() < count && args.groups.has(blockIdx.y)) {
    map_run(args, blockIdx.y, thread_index());
  }
}

template <WindowArgs::Kind kKind, class T>
__global__ void __launch_bounds__(kThreads)
    window(const __grid_constant__ WindowArgs args, unsigned count) {
  if (thread_index() < count && args.groups.has(blockIdx.y)) {
    window_run<kKind, T>(args, blockIdx.y, thread_index());
  }
}

template <int kTeam>
__global__ void __launch_bounds__(kThreads)
    line(const __grid_constant__ LineArgs args, unsigned count) {
  const unsigned index = blockIdx.x * (kThreads / kTeam) + threadIdx.x / kTeam;
  if (index < count && args.groups.has(blockIdx.y)) {
    work_on_line<kTeam>(args, blockIdx.y, index, threadIdx.x % kTeam);
  }
}

// A block makes a tile of the product, and a thread a square of that.
constexpr int kTile = 64;
constexpr int kSquare = 4;
constexpr int kSlab = 16;  ///< Of the depth, at a time.

using Slab = float[kSlab][kTile + kSquare];

/// Neighbouring threads read along whichever axis lies closer in memory.
__device__ void load_slab(const Array& array, std::int64_t start, int side_step, int depth_step,
                          int sides, int depths, Slab& slab) {
#pragma unroll
  for (int at = threadIdx.x; at < kSlab * kTile; at += kThreads) {
    const int depth = depth_step < side_step ? at % kSlab : at / kTile;
    const int side = depth_step < side_step ? at / kSlab : at % kTile;
    slab[depth][side] = side < sides && depth < depths
                            ? load_one(array, start + side * side_step + depth * depth_step)
                            : 0;
  }
}

__global__ void __launch_bounds__(kThreads) product(const __grid_constant__ ProductArgs args) {
  constexpr int kRow = ProductArgs::kRowAxis;
  constexpr int kColumn = ProductArgs::kColumnAxis;
  if (!args.groups.has(blockIdx.y)) return;
  const int across = divide_up(args.columns, kTile);
  const int tiles = across * divide_up(args.rows, kTile);
  const int top = blockIdx.x % tiles / across * kTile;
  const int left = blockIdx.x % across * kTile;
  Place place = args.extent.place_of(blockIdx.x / tiles);
  const auto offset = [&](const Array& array, int row, int column) {
    place[kRow] = row;
    place[kColumn] = column;
    return offset_of(array, blockIdx.y, place);
  };

  __shared__ alignas(16) Slab lefts;
  __shared__ alignas(16) Slab rights;
  const int row = threadIdx.x / (kTile / kSquare) * kSquare;
  const int column = threadIdx.x % (kTile / kSquare) * kSquare;
  Run sums[kSquare] = {};
  for (int depth = 0; depth < args.depth; depth += kSlab) {
    load_slab(args.left, offset(args.left, top, depth), args.left.steps[kRow],
              args.left.steps[kColumn], args.rows - top, args.depth - depth, lefts);
    load_slab(args.right, offset(args.right, depth, left), args.right.steps[kColumn],
              args.right.steps[kRow], args.columns - left, args.depth - depth, rights);
    __syncthreads();
#pragma unroll
    for (int k = 0; k < kSlab; ++k) {
      float a[kSquare];
      float b[kSquare];
      load_vector<kSquare>(&lefts[k][row], a);
      load_vector<kSquare>(&rights[k][column], b);
#pragma unroll
      for (int cell = 0; cell < kSquare * kSquare; ++cell) {
        sums[cell / kSquare][cell % kSquare] += a[cell / kSquare] * b[cell % kSquare];
      }
    }
    __syncthreads();
  }
  const int count = min(kSquare, args.columns - left - column);
#pragma unroll
  for (int k = 0; k < kSquare; ++k) {
    if (count <= 0 || top + row + k >= args.rows) continue;
    store(sums[k], args.to, offset(args.to, top + row + k, left + column), args.to.steps[kColumn],
          count);
  }
}

struct WindowLaunch {
  template <WindowArgs::Kind kKind, class T>
  void operator()() const {
    const int count = extent_of(args).count();
    window<kKind, T><<<grid_for(count, args.groups), kThreads, 0, stream>>>(args, count);
  }

  const WindowArgs& args;
  cudaStream_t stream;
};

}  // namespace

void map_cuda(const MapArgs& args, CUstream_st* stream) {
  const int count = args.extent.count();
  map<<<grid_for(count, args.groups), kThreads, 0, stream>>>(args, count);
}

void window_cuda(const WindowArgs& args, CUstream_st* stream) {
  choose_window(args, WindowLaunch{args, stream});
}

void line_cuda(const LineArgs& args, CUstream_st* stream) {
  const std::int64_t count = args.extent.count();
  // Lines that lie across memory are best read by neighbouring threads, one each.
  if (args.length <= (args.from_step == 1 ? 32 : 512)) {
    line<1><<<grid_for(count, args.groups), kThreads, 0, stream>>>(args, count);
  } else {
    line<kWarp><<<grid_for(count * kWarp, args.groups), kThreads, 0, stream>>>(args, count);
  }
}

void product_cuda(const ProductArgs& args, CUstream_st* stream) {
  const int tiles = divide_up(args.rows, kTile) * divide_up(args.columns, kTile);
  product<<<dim3(tiles * args.extent.count(), args.groups.most), kThreads, 0, stream>>>(args);
}

}  // namespace penstock::kernels
