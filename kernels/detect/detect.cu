#include "kernels/detect/details.hpp"

// Suppression needs no sort: a block takes the best candidate that is left, drops what that covers,
// and repeats. That is a round for each object, and most pictures have few.

namespace penstock::kernels {
namespace {

constexpr int kDecodeThreads = 128;
constexpr int kWarp = 32;
constexpr int kWarps = 16;
constexpr int kThreads = kWarp * kWarps;
constexpr int kDetailBlocks = 16;
constexpr int kDetailThreads = 256;

/// Each candidate goes to its own place in the scratch. One that is dropped has a label of -1.
__global__ void __launch_bounds__(kDecodeThreads) decode(DetectArgs args) {
  const int candidate = blockIdx.x * kDecodeThreads + threadIdx.x;
  if (blockIdx.y >= *args.table.count || candidate >= args.head.candidates) return;
  const DetectEntry entry = args.table.entries[blockIdx.y];
  Detection found;
  if (read_class(args.head, entry, candidate, found) &&
      read_box(args.head, entry, candidate, found)) {
    entry.scratch[candidate] = found;
  } else {
    entry.scratch[candidate].label = -1;
  }
}

struct Pick {
  Detection found;
  int place;  ///< In the scratch; negative if there is no candidate.
};

/// The place settles a tie between equal candidates, so that all threads agree.
__device__ Pick better_of(const Pick& a, const Pick& b) {
  if (a.place < 0 || b.place < 0) return a.place < 0 ? b : a;
  if (is_better(a.found, b.found)) return a;
  return is_better(b.found, a.found) || b.place < a.place ? b : a;
}

__device__ Pick best_of_warp(Pick pick) {
  for (int step = kWarp / 2; step > 0; step /= 2) {
    const auto other = [step](auto value) { return __shfl_xor_sync(~0U, value, step); };
    const Detection& own = pick.found;
    const Box box{other(own.box.x1), other(own.box.y1), other(own.box.x2), other(own.box.y2)};
    pick = better_of(
        pick, {{box, other(own.score), other(own.label), other(own.candidate)}, other(pick.place)});
  }
  return pick;
}

/// Gives it to every thread.
__device__ Pick best_of_block(Pick pick) {
  // As bytes, because a shared variable may have no constructor.
  __shared__ alignas(Pick) unsigned char bytes[kWarps * sizeof(Pick)];
  Pick* by_warp = reinterpret_cast<Pick*>(bytes);
  pick = best_of_warp(pick);
  if (threadIdx.x % kWarp == 0) by_warp[threadIdx.x / kWarp] = pick;
  __syncthreads();
  pick = by_warp[threadIdx.x % kWarps];
  __syncthreads();
  return best_of_warp(pick);
}

/// A thread's candidates: every `kThreads`th of the scratch, which no other thread touches.
struct Share {
  /// Closes up those that `stays(place)` holds for, and returns the best of them.
  template <class Stays>
  __device__ Pick keep(Stays stays) {
    Pick best{{}, -1};
    int to = threadIdx.x;
    for (int from = threadIdx.x; from < end; from += kThreads) {
      if (!stays(from)) continue;
      const Detection found = scratch[from];
      if (to != from) scratch[to] = found;
      best = better_of(best, {found, to});
      to += kThreads;
    }
    end = to;
    return best;
  }

  Detection* scratch;
  int end;
};

/// Turned boxes have a kernel of their own, as they take far more registers.
template <bool kIsTurned>
__global__ void __launch_bounds__(kThreads) suppress(DetectArgs args) {
  if (blockIdx.x >= *args.table.count) return;
  const DetectEntry entry = args.table.entries[blockIdx.x];
  __shared__ int omitted;
  if (threadIdx.x == 0) omitted = 0;

  Share share{entry.scratch, args.head.candidates};
  Pick own = share.keep([&](int place) { return entry.scratch[place].label >= 0; });
  int count = 0;
  for (; count < kMaxDetections; ++count) {
    const Pick best = best_of_block(own);
    if (best.place < 0) break;
    if (threadIdx.x == 0) {
      entry.result->objects[count] = {visible_part(best.found.box, entry.source), best.found.score,
                                      best.found.label, best.found.candidate};
    }
    own = share.keep([&](int place) {
      const Detection& other = entry.scratch[place];
      return place != best.place &&
             !(kIsTurned ? suppresses_turned(args.head, entry, best.found, other)
                         : suppresses(best.found, other, entry.source.iou));
    });
  }

  if (const int left = share.end / kThreads; left > 0) atomicAdd(&omitted, left);
  __syncthreads();
  if (threadIdx.x != 0) return;
  entry.result->count = count;
  entry.result->omitted = omitted;
}

/// A block of one thread for each item.
__global__ void place_all_masks(DetectArgs args) {
  if (blockIdx.x < *args.table.count) place_masks(args.head, args.table.entries[blockIdx.x]);
}

/// The blocks of an item take its objects in turn.
__global__ void __launch_bounds__(kDetailThreads) describe_all(DetectArgs args) {
  if (blockIdx.y >= *args.table.count) return;
  const DetectEntry entry = args.table.entries[blockIdx.y];
  for (int object = blockIdx.x; object < entry.result->count; object += kDetailBlocks) {
    describe(args.head, entry, object, threadIdx.x, kDetailThreads);
  }
}

}  // namespace

void detect_cuda(const DetectArgs& args, CUstream_st* stream) {
  const std::uint32_t items = args.table.max_items;
  const dim3 grid(divide_up(args.head.candidates, kDecodeThreads), items);
  decode<<<grid, kDecodeThreads, 0, stream>>>(args);
  const auto kernel = args.head.angle.count > 0 ? suppress<true> : suppress<false>;
  kernel<<<items, kThreads, 0, stream>>>(args);
  const Details details(args.head);
  if (details.mask_bytes() > 0) place_all_masks<<<items, 1, 0, stream>>>(args);
  if (details.bytes() > 0)
    describe_all<<<dim3(kDetailBlocks, items), kDetailThreads, 0, stream>>>(args);
}

}  // namespace penstock::kernels
