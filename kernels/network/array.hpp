#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/twin.hpp"

// The kernels of this folder are what lies between a model's convolutions. Each does the same work
// on every *group* of a job: one row, or as many as a model with a fixed batch takes.

namespace penstock::kernels {

inline constexpr int kMaxAxes = 6;
/// A thread works on a *run* of up to so many numbers along one axis.
inline constexpr int kRun = 8;

struct Groups {
  PENSTOCK_TWIN bool has(int group) const { return group * rows_each < static_cast<int>(*rows); }

  const std::uint32_t* rows = nullptr;  ///< Of the job, in the device's memory.
  int rows_each = 1;
  int most = 1;
};

/// Numbers in f16 or f32. Steps count elements, and an axis with a step of 0 repeats.
struct Array {
  std::byte* data = nullptr;
  std::int64_t group_step = 0;
  std::array<int, kMaxAxes> steps{};
  bool is_half = false;
};

using Place = std::array<int, kMaxAxes>;

/// Sizes of axes, of which the first changes fastest.
struct Extent {
  PENSTOCK_TWIN int count() const {
    int product = 1;
    for (int axis = 0; axis < axes; ++axis) product *= sizes[axis];
    return product;
  }

  PENSTOCK_TWIN Place place_of(unsigned index) const {
    Place place{};
    PENSTOCK_UNROLL
    for (int axis = 0; axis < kMaxAxes; ++axis) {
      if (axis == axes - 1) place[axis] = static_cast<int>(index);
      if (axis >= axes - 1) continue;
      const auto size = static_cast<unsigned>(sizes[axis]);
      place[axis] = static_cast<int>(index % size);
      index /= size;
    }
    return place;
  }

  int axes = 1;
  std::array<int, kMaxAxes> sizes{1};
};

PENSTOCK_TWIN std::int64_t offset_of(const Array& array, int group, const Place& place) {
  int offset = 0;
  PENSTOCK_UNROLL
  for (int axis = 0; axis < kMaxAxes; ++axis) offset += place[axis] * array.steps[axis];
  return group * array.group_step + offset;
}

}  // namespace penstock::kernels
