#pragma once

#include <cmath>

#include "kernels/network/network.hpp"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#else
#include <opencv2/core.hpp>
#endif

// Reading, writing and arithmetic on one run, for both twins. Only their launchers include it.

namespace penstock::kernels {
namespace {

#ifdef __CUDACC__
using Half = __half;
#else
using Half = cv::float16_t;
#endif

using Run = std::array<float, kRun>;

template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Vector {
  T elements[kCount];
};

/// The GPU moves a vector at once, and may read past a run's end within it.
template <class T, int kCount>
PENSTOCK_TWIN bool is_vector([[maybe_unused]] const T* at) {
#ifdef __CUDA_ARCH__
  return reinterpret_cast<std::uintptr_t>(at) % sizeof(Vector<T, kCount>) == 0;
#else
  return false;
#endif
}

template <int kCount, class T>
PENSTOCK_TWIN void load_vector(const T* from, float* to) {
  const auto vector = *reinterpret_cast<const Vector<T, kCount>*>(from);
  PENSTOCK_UNROLL
  for (int k = 0; k < kCount; ++k) to[k] = static_cast<float>(vector.elements[k]);
}

template <int kCount, class T>
PENSTOCK_TWIN void store_vector(const float* from, T* to) {
  Vector<T, kCount> vector;
  PENSTOCK_UNROLL
  for (int k = 0; k < kCount; ++k) vector.elements[k] = static_cast<T>(from[k]);
  *reinterpret_cast<Vector<T, kCount>*>(to) = vector;
}

template <class T>
PENSTOCK_TWIN Run load_as(const T* from, int step, int count) {
  Run run{};
  if (sizeof(T) == 2 && step == 1 && count > 4 && is_vector<T, kRun>(from)) {
    load_vector<kRun>(from, run.data());
  } else if (step == 1 && is_vector<T, 4>(from)) {
    load_vector<4>(from, run.data());
    if (count > 4) load_vector<4>(from + 4, run.data() + 4);
  } else {
    PENSTOCK_UNROLL
    for (int k = 0; k < kRun; ++k) {
      if (k < count) run[k] = k > 0 && step == 0 ? run[0] : static_cast<float>(from[k * step]);
    }
  }
  return run;
}

template <class T>
PENSTOCK_TWIN void store_as(const Run& run, T* to, int step, int count) {
  if (sizeof(T) == 2 && step == 1 && count == kRun && is_vector<T, kRun>(to)) {
    store_vector<kRun>(run.data(), to);
  } else if (step == 1 && count % 4 == 0 && is_vector<T, 4>(to)) {
    store_vector<4>(run.data(), to);
    if (count > 4) store_vector<4>(run.data() + 4, to + 4);
  } else {
    PENSTOCK_UNROLL
    for (int k = 0; k < kRun; ++k) {
      if (k < count) to[k * step] = static_cast<T>(run[k]);
    }
  }
}

/// What follows the first `count` numbers means nothing.
PENSTOCK_TWIN Run load(const Array& array, std::int64_t offset, int step, int count) {
  return array.is_half ? load_as(reinterpret_cast<const Half*>(array.data) + offset, step, count)
                       : load_as(reinterpret_cast<const float*>(array.data) + offset, step, count);
}

PENSTOCK_TWIN float load_one(const Array& array, std::int64_t offset) {
  return array.is_half ? static_cast<float>(reinterpret_cast<const Half*>(array.data)[offset])
                       : reinterpret_cast<const float*>(array.data)[offset];
}

/// If it `pads`, zeros fill the run.
PENSTOCK_TWIN void store(Run run, const Array& array, std::int64_t offset, int step, int count,
                         bool pads = false) {
  if (pads) {
    PENSTOCK_UNROLL
    for (int k = 0; k < kRun; ++k) run[k] = k < count ? run[k] : 0;
    count = kRun;
  }
  array.is_half ? store_as(run, reinterpret_cast<Half*>(array.data) + offset, step, count)
                : store_as(run, reinterpret_cast<float*>(array.data) + offset, step, count);
}

PENSTOCK_TWIN float quick_exp(float value) {
#ifdef __CUDA_ARCH__
  return __expf(value);
#else
  return std::exp(value);
#endif
}

PENSTOCK_TWIN float sigmoid_of(float value) {
#ifdef __CUDA_ARCH__
  return __fdividef(1, 1 + __expf(-value));
#else
  return 1 / (1 + std::exp(-value));
#endif
}

/// One copy of these in a kernel, and not one for each number of a run.
#ifdef __CUDACC__
__host__ __device__ __noinline__
#endif
    float
    apply_slow(Op op, float a, float b) {
  const auto softplus = [a] { return std::fmax(a, 0.0F) + std::log1p(std::exp(-std::fabs(a))); };
  if (op == Op::power) return std::pow(a, b);
  if (op == Op::tanh) return std::tanh(a);
  if (op == Op::log) return std::log(a);
  if (op == Op::elu) return a < 0 ? b * std::expm1(a) : a;
  return op == Op::softplus ? softplus() : a * std::tanh(softplus());
}

template <class Function>
PENSTOCK_TWIN void for_run(Run& run, const Run& other, Function function) {
  PENSTOCK_UNROLL
  for (int k = 0; k < kRun; ++k) run[k] = function(run[k], other[k]);
}

PENSTOCK_TWIN Run run_of(float value) {
  return {value, value, value, value, value, value, value, value};
}

// clang-format off
PENSTOCK_TWIN void apply(Op op, Run& run, const Run& other) {
  switch (op) {
    case Op::add: return for_run(run, other, [](float a, float b) { return a + b; });
    case Op::subtract: return for_run(run, other, [](float a, float b) { return a - b; });
    case Op::subtract_from: return for_run(run, other, [](float a, float b) { return b - a; });
    case Op::multiply: return for_run(run, other, [](float a, float b) { return a * b; });
    case Op::divide: return for_run(run, other, [](float a, float b) { return a / b; });
    case Op::divide_into: return for_run(run, other, [](float a, float b) { return b / a; });
    case Op::min: return for_run(run, other, [](float a, float b) { return a > b ? b : a; });
    case Op::max: return for_run(run, other, [](float a, float b) { return a < b ? b : a; });
    case Op::leak: return for_run(run, other, [](float a, float b) { return a < 0 ? a * b : a; });
    case Op::greater: return for_run(run, other, [](float a, float b) { return a > b ? 1.F : 0.F; });
    case Op::less: return for_run(run, other, [](float a, float b) { return a < b ? 1.F : 0.F; });
    case Op::equal: return for_run(run, other, [](float a, float b) { return a == b ? 1.F : 0.F; });
    case Op::is_nan: return for_run(run, other, [](float a, float) { return std::isnan(a) ? 1.F : 0.F; });
    case Op::square: return for_run(run, other, [](float a, float) { return a * a; });
    case Op::abs: return for_run(run, other, [](float a, float) { return std::fabs(a); });
    case Op::floor: return for_run(run, other, [](float a, float) { return std::floor(a); });
    case Op::sqrt: return for_run(run, other, [](float a, float) { return std::sqrt(a); });
    case Op::exp: return for_run(run, other, [](float a, float) { return quick_exp(a); });
    case Op::erf: return for_run(run, other, [](float a, float) { return std::erf(a); });
    case Op::sigmoid: return for_run(run, other, [](float a, float) { return sigmoid_of(a); });
    case Op::silu: return for_run(run, other, [](float a, float) { return a * sigmoid_of(a); });
    case Op::gelu:
      return for_run(run, other, [](float a, float) { return a * (0.5F + 0.5F * std::erf(a * 0.70710678F)); });
    case Op::hard_swish:
      return for_run(run, other, [](float a, float) { return a * std::fmin(std::fmax(a * (1.F / 6) + 0.5F, 0.F), 1.F); });
    default: return for_run(run, other, [op](float a, float b) { return apply_slow(op, a, b); });
  }
}
// clang-format on

PENSTOCK_TWIN void activate(const Activations& activation, Run& run) {
  PENSTOCK_ROLLED
  for (int k = 0; k < activation.count; ++k) {
    apply(activation.terms[k].op, run, run_of(activation.terms[k].number));
  }
}

}  // namespace
}  // namespace penstock::kernels
