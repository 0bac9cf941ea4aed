#include <cuda_fp16.h>

#include <algorithm>

#include "kernels/preprocess/preprocess.hpp"

// A thread makes four adjacent pixels, all channels. Formats, turns and crops differ only in
// strides and taps, so every branch but those at the picture's edges is the same for a whole block.

namespace penstock::kernels {
namespace {

constexpr int kPixels = 4;
constexpr int kBlockWidth = 32;
constexpr int kBlockHeight = 8;
// A block begins by waiting for its entry and then its plan. So once a job has enough blocks to
// fill a large GPU twice, each thread makes several rows instead.
constexpr unsigned kEnoughBlocks = 1024;
constexpr unsigned kMaxRows = 8;

using Values = float[kPixels];

/// One component of a frame, with strides along the picture's axes.
struct Plane {
  const std::uint8_t* origin;
  std::uint32_t column_bytes;
  std::uint32_t row_bytes;

  template <class Sample = std::uint8_t>
  __device__ int at(std::uint32_t column, std::uint32_t row) const {
    const std::uint32_t offset = row * row_bytes + column * column_bytes;
    return __ldg(reinterpret_cast<const Sample*>(origin + offset));
  }
};

struct Taps {
  Tap columns[kPixels];
  Tap row;
};

__device__ Taps load_taps(const Tap* taps, const Picture& picture, int x, int y) {
  Taps loaded;
#pragma unroll
  for (int i = 0; i < kPixels; ++i) loaded.columns[i] = taps[min(x + i, picture.width - 1)];
  loaded.row = taps[picture.width + y];
  return loaded;
}

/// For each pixel: its first and last column in its first row, then in its last.
struct Corners {
  int of[kPixels][4];
};

/// A row that has no weight is not read.
template <class Sample>
__device__ Corners load_corners(const Plane& plane, const Taps& taps) {
  Corners corners{};
#pragma unroll
  for (int i = 0; i < kPixels; ++i) {
    corners.of[i][0] = plane.at<Sample>(taps.columns[i].first, taps.row.first);
    corners.of[i][1] = plane.at<Sample>(taps.columns[i].last, taps.row.first);
  }
  if (taps.row.last_weight == 0) return corners;
#pragma unroll
  for (int i = 0; i < kPixels; ++i) {
    corners.of[i][2] = plane.at<Sample>(taps.columns[i].first, taps.row.last);
    corners.of[i][3] = plane.at<Sample>(taps.columns[i].last, taps.row.last);
  }
  return corners;
}

// OpenCV's fixed-point arithmetic, which goes along stored rows first, and then across them.

__device__ int along(int first, int last, Tap tap) {
  return first * tap.first_weight + last * tap.last_weight;
}

__device__ float across(int first, int last, Tap tap) {
  const int sum = ((first >> 4) * tap.first_weight >> 16) + ((last >> 4) * tap.last_weight >> 16);
  return static_cast<float>((sum + 2) >> 2);
}

__device__ void interpolate(const Corners& corners, const Taps& taps, bool transposed,
                            Values& values) {
  const Tap row = taps.row;
#pragma unroll
  for (int i = 0; i < kPixels; ++i) {
    const auto [a, b, c, d] = corners.of[i];
    const Tap column = taps.columns[i];
    values[i] = transposed ? across(along(a, c, row), along(b, d, row), column)
                           : across(along(a, b, column), along(c, d, column), row);
  }
}

__device__ int area_weight(Tap tap, int at) {
  if (at == tap.first) return tap.first_weight;
  if (at == tap.last) return tap.last_weight;
  return at < tap.last ? Tap::kAreaOne : 0;
}

/// The four pixels advance together, so that their loads are in flight at once. area.cpp repeats
/// these operations in this order, so no product may be fused with its sum.
__device__ void average(const Plane& plane, const Taps& taps, float scale, Values& values) {
  int reach = 0;
#pragma unroll
  for (int i = 0; i < kPixels; ++i) {
    reach = max(reach, taps.columns[i].last - taps.columns[i].first);
    values[i] = 0;
  }
#pragma unroll 1
  for (int step = 0; step <= reach; ++step) {
    int columns[kPixels];
    float sums[kPixels] = {};
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      columns[i] = min(taps.columns[i].first + step, int{taps.columns[i].last});
    }
#pragma unroll 3
    for (int row = taps.row.first; row <= taps.row.last; ++row) {
      const int weight = area_weight(taps.row, row);
#pragma unroll
      for (int i = 0; i < kPixels; ++i) {
        sums[i] += static_cast<float>(plane.at(columns[i], row) * weight);
      }
    }
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      const int weight = area_weight(taps.columns[i], taps.columns[i].first + step);
      values[i] = __fadd_rn(values[i], __fmul_rn(sums[i], static_cast<float>(weight) * scale));
    }
  }
#pragma unroll
  for (int i = 0; i < kPixels; ++i) values[i] = floorf(values[i] + 0.5F);
}

__device__ Plane plane_of(const PreprocessEntry& entry, Component component, bool transposed) {
  const std::uint32_t pitch = entry.pitch[component.plane];
  return {reinterpret_cast<const std::uint8_t*>(entry.frame) + entry.offset[component.plane] +
              component.offset,
          transposed ? pitch : component.step, transposed ? component.step : pitch};
}

__device__ void resample(const PreprocessEntry& entry, const PreprocessPlan& plan, int index,
                         const Taps& taps, Values& values) {
  const bool transposed = plan.placement.turn.transpose;
  const Plane plane = plane_of(entry, plan.components[index], transposed);
  const float area_scale = plan.resampling[index == 0 ? 0 : 1].area_scale;
  if (area_scale > 0) {
    average(plane, taps, area_scale, values);
  } else {
    interpolate(load_corners<std::uint8_t>(plane, taps), taps, transposed, values);
  }
}

__device__ void resample_all(const PreprocessEntry& entry, const PreprocessPlan& plan,
                             const Picture& picture, int x, int y, Values (&components)[3]) {
  resample(entry, plan, 0, load_taps(entry.taps, picture, x, y), components[0]);
  if (plan.components_read == 1) return;
  const Taps taps = load_taps(entry.taps + picture.width + picture.height, picture, x, y);
  resample(entry, plan, 1, taps, components[1]);
  resample(entry, plan, 2, taps, components[2]);
}

/// Whether `interpolate_nv12` applies. It reads U and V as one, which needs an even address.
__device__ bool is_linear_nv12(const PreprocessEntry& entry, const PreprocessPlan& plan) {
  const auto chroma = reinterpret_cast<std::uintptr_t>(entry.frame) + entry.offset[1];
  return plan.is_linear_nv12 && (chroma | entry.pitch[1]) % 2 == 0;
}

/// What `resample_all` gives for a decoder's usual frame, with half the loads and one wait.
__device__ void interpolate_nv12(const PreprocessEntry& entry, const Picture& picture, int x, int y,
                                 Values (&components)[3]) {
  const Taps luma_taps = load_taps(entry.taps, picture, x, y);
  const Taps taps = load_taps(entry.taps + (picture.width + picture.height), picture, x, y);
  const auto* frame = reinterpret_cast<const std::uint8_t*>(entry.frame);
  const Plane chroma_plane{frame + entry.offset[1], 2, entry.pitch[1]};
  const Plane luma_plane{frame + entry.offset[0], 1, entry.pitch[0]};
  const Corners pairs = load_corners<std::uint16_t>(chroma_plane, taps);
  interpolate(load_corners<std::uint8_t>(luma_plane, luma_taps), luma_taps, false, components[0]);
#pragma unroll
  for (int i = 0; i < kPixels; ++i) {
    // With the bytes as U, U, V, V, `along` is one dot product for each.
    constexpr unsigned kUuvv = 0x5140;
    const unsigned upper = __byte_perm(pairs.of[i][0], pairs.of[i][1], kUuvv);
    const unsigned lower = __byte_perm(pairs.of[i][2], pairs.of[i][3], kUuvv);
    const unsigned weights = taps.columns[i].first_weight | taps.columns[i].last_weight << 16;
    components[1][i] =
        across(__dp2a_lo(weights, upper, 0U), __dp2a_lo(weights, lower, 0U), taps.row);
    components[2][i] =
        across(__dp2a_hi(weights, upper, 0U), __dp2a_hi(weights, lower, 0U), taps.row);
  }
}

__device__ float whole_level(float value) {
  return rintf(fminf(fmaxf(value, 0), 255));
}

template <class T>
__device__ T to_element(float value) {
  return static_cast<T>(sizeof(T) == 1 ? whole_level(value) : value);
}

template <class T>
struct alignas(kPixels * sizeof(T)) Vector {
  T elements[kPixels];
};

/// In pieces of 16 bytes, if the rows allow that.
template <class T, int kChannels>
__device__ void store_padded(const T (&pixels)[kChannels][kPixels], const Picture& picture, int x,
                             int y, T* output) {
  static_assert(Picture::kPaddedChannels == kPixels);
  struct alignas(16) Whole {
    Vector<T> pixels[kPixels];
  } whole;
#pragma unroll
  for (int i = 0; i < kPixels * kPixels; ++i) {
    const int channel = i % kPixels;
    whole.pixels[i / kPixels].elements[channel] =
        channel < kChannels ? pixels[channel % kChannels][i / kPixels] : static_cast<T>(0.0F);
  }
  auto* to = reinterpret_cast<Vector<T>*>(output + picture.index(x, y, 0));
  if (x + kPixels <= picture.width && reinterpret_cast<std::uintptr_t>(to) % alignof(Whole) == 0) {
    *reinterpret_cast<Whole*>(to) = whole;
    return;
  }
#pragma unroll
  for (int i = 0; i < kPixels; ++i) {
    if (x + i < picture.width) to[i] = whole.pixels[i];
  }
}

template <class T, int kChannels>
__device__ void store(const T (&pixels)[kChannels][kPixels], const Picture& picture, int x, int y,
                      T* output) {
  if (sizeof(T) > 1 && picture.is_padded) return store_padded(pixels, picture, x, y, output);
  const bool aligned = picture.width % kPixels == 0 &&
                       reinterpret_cast<std::uintptr_t>(output) % sizeof(Vector<T>) == 0;
#pragma unroll
  for (int part = 0; part < kChannels; ++part) {
    if (aligned) {
      Vector<T> vector;
#pragma unroll
      for (int i = 0; i < kPixels; ++i) {
        const int packed = part * kPixels + i;
        vector.elements[i] =
            picture.planar ? pixels[part][i] : pixels[packed % kChannels][packed / kChannels];
      }
      const int at = picture.index(x, y, picture.planar ? part : part * kPixels);
      *reinterpret_cast<Vector<T>*>(output + at) = vector;
    } else {
#pragma unroll
      for (int i = 0; i < kPixels; ++i) {
        if (x + i < picture.width) output[picture.index(x + i, y, part)] = pixels[part][i];
      }
    }
  }
}

template <class T, int kChannels>
__device__ void make_pixels(const PreprocessArgs& args, const PreprocessEntry& entry,
                            const PreprocessPlan& plan, int x, int y) {
  const Picture& picture = args.picture;
  const Rect target = plan.placement.target;

  Values levels[kChannels];
  if (target.has_row(y) && x + kPixels > target.x && x < target.x + target.width) {
    Values components[3] = {};
    if (kChannels == 3 && is_linear_nv12(entry, plan)) {
      interpolate_nv12(entry, picture, x, y, components);
    } else {
      resample_all(entry, plan, picture, x, y, components);
    }
#pragma unroll
    for (int channel = 0; channel < kChannels; ++channel) {
      const std::array<float, 4> mix = plan.mix[channel];
#pragma unroll
      for (int i = 0; i < kPixels; ++i) {
        const float mixed = whole_level(mix[3] + mix[0] * components[0][i] +
                                        mix[1] * components[1][i] + mix[2] * components[2][i]);
        levels[channel][i] = target.has_column(x + i) ? mixed : kPaddingLevel;
      }
    }
  } else {
#pragma unroll
    for (int i = 0; i < kChannels * kPixels; ++i) levels[i / kPixels][i % kPixels] = kPaddingLevel;
  }

  T pixels[kChannels][kPixels];
#pragma unroll
  for (int channel = 0; channel < kChannels; ++channel) {
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      pixels[channel][i] =
          to_element<T>(fmaf(levels[channel][i], args.gain[channel], args.bias[channel]));
    }
  }
  store(pixels, picture, x, y, reinterpret_cast<T*>(entry.output));
}

/// The block's copy, which is whole after the next barrier. There is one for each type.
template <class T>
__device__ const T& shared_copy(const T& original) {
  static_assert(sizeof(T) <= kBlockWidth * kBlockHeight);
  __shared__ alignas(T) std::byte copy[sizeof(T)];
  const unsigned thread = threadIdx.y * kBlockWidth + threadIdx.x;
  if (thread < sizeof(T)) copy[thread] = reinterpret_cast<const std::byte*>(&original)[thread];
  return *reinterpret_cast<const T*>(copy);
}

template <class T, int kChannels>
__global__ void __launch_bounds__(kBlockWidth* kBlockHeight, kChannels == 3 ? 4 : 3)
    preprocess(PreprocessArgs args) {
  if (blockIdx.z >= *args.table.count) return;
  const PreprocessEntry& own = args.table.entries[blockIdx.z];
  const PreprocessPlan& plan = shared_copy(*own.plan);
  const PreprocessEntry& entry = shared_copy(own);
  __syncthreads();
  const int x = (blockIdx.x * kBlockWidth + threadIdx.x) * kPixels;
  if (x >= args.picture.width) return;
#pragma unroll 1
  for (int y = blockIdx.y * kBlockHeight + threadIdx.y; y < args.picture.height;
       y += gridDim.y * kBlockHeight) {
    make_pixels<T, kChannels>(args, entry, plan, x, y);
  }
}

template <class T>
void launch(const PreprocessArgs& args, cudaStream_t stream) {
  dim3 grid(divide_up(args.picture.width, kBlockWidth * kPixels),
            divide_up(args.picture.height, kBlockHeight), args.table.max_items);
  grid.y = divide_up(grid.y, std::clamp(grid.x * grid.y * grid.z / kEnoughBlocks, 1U, kMaxRows));
  const auto kernel = args.picture.channels == 1 ? preprocess<T, 1> : preprocess<T, 3>;
  kernel<<<grid, dim3(kBlockWidth, kBlockHeight), 0, stream>>>(args);
}

}  // namespace

void preprocess_cuda(const PreprocessArgs& args, CUstream_st* stream) {
  switch (args.picture.element) {
    case Element::u8:
      return launch<std::uint8_t>(args, stream);
    case Element::f16:
      return launch<__half>(args, stream);
    case Element::f32:
      return launch<float>(args, stream);
  }
}

}  // namespace penstock::kernels
