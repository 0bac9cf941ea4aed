#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "kernels/twin.hpp"

#ifdef PENSTOCK_WITH_CUDA
#include <cuda_runtime_api.h>
/// Both twins of a kernel, for `Memory::run`.
#define PENSTOCK_TWINS(name) name##_cpu, name##_cuda
#else
#define PENSTOCK_TWINS(name) name##_cpu, nullptr
#endif

/// Runs each test of a suite derived from `TwinTest` as `…/Cpu` and `…/Cuda`.
#define PENSTOCK_TEST_BOTH_TWINS(Suite)                                                            \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(Twin::cpu, Twin::cuda), [](const auto& each) { \
    return each.param == Twin::cpu ? "Cpu" : "Cuda";                                               \
  })

namespace penstock::kernels {

enum class Twin : std::uint8_t { cpu, cuda };

/// A twin's memory. Each buffer is an allocation of its own and of its exact size, so that
/// AddressSanitizer and compute-sanitizer see an overrun. All last as long as this object.
class Memory {
 public:
  static constexpr std::byte kPoison{0xcd};

  explicit Memory(Twin twin) : twin_(twin) {}

  template <class T>
  T* copy_of(const std::vector<T>& values) {
    const std::size_t bytes = values.size() * sizeof(T);
    void* buffer = allocate(bytes);
    copy(buffer, values.data(), bytes);
    return static_cast<T*>(buffer);
  }

  template <class T = std::byte>
  T* poisoned(std::size_t count = 1) {
    return reinterpret_cast<T*>(copy_of(std::vector(count * sizeof(T), kPoison)));
  }

  /// For a launch with room for more items than there are.
  template <class Entry>
  Table<Entry> table_of(const std::vector<Entry>& entries) {
    const auto count = static_cast<std::uint32_t>(entries.size());
    auto* room = poisoned<Entry>(count + 1);
    if (count > 0) copy(room, entries.data(), count * sizeof(Entry));
    return {room, copy_of(std::vector{count}), count + 1};
  }

  template <class T>
  std::vector<T> read(const T* buffer, std::size_t count = 1) const {
    std::vector<T> values(count);
    copy(values.data(), buffer, count * sizeof(T));
    return values;
  }

  /// Returns when the kernel has finished.
  template <class Args>
  void run(
      const Args& args, void (*on_cpu)(const Args&),
      [[maybe_unused]] std::type_identity_t<void (*)(const Args&, CUstream_st*)> on_cuda) const {
    if (twin_ == Twin::cpu) return on_cpu(args);
#ifdef PENSTOCK_WITH_CUDA
    on_cuda(args, nullptr);
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
#endif
  }

 private:
#ifdef PENSTOCK_WITH_CUDA
  static void check(cudaError_t error) {
    if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
  }
#endif

  void* allocate(std::size_t bytes) {
#ifdef PENSTOCK_WITH_CUDA
    if (twin_ == Twin::cuda) {
      void* buffer = nullptr;
      check(cudaMalloc(&buffer, bytes));
      return buffers_.emplace_back(buffer, cudaFree).get();
    }
#endif
    return buffers_.emplace_back(std::malloc(bytes), std::free).get();
  }

  void copy(void* to, const void* from, std::size_t bytes) const {
#ifdef PENSTOCK_WITH_CUDA
    if (twin_ == Twin::cuda) return check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
#endif
    std::memcpy(to, from, bytes);
  }

  Twin twin_;
  std::vector<std::shared_ptr<void>> buffers_;
};

/// Without a GPU its CUDA tests are skipped, or fail if PENSTOCK_REQUIRE_GPU is set.
class TwinTest : public testing::TestWithParam<Twin> {
 protected:
  void SetUp() override {
    if (GetParam() == Twin::cpu) return;
#ifdef PENSTOCK_WITH_CUDA
    int gpus = 0;
    const cudaError_t error = cudaGetDeviceCount(&gpus);
    if (error == cudaSuccess) return;
    const std::string why = cudaGetErrorString(error);
#else
    const std::string why = "built without CUDA";
#endif
    ASSERT_EQ(std::getenv("PENSTOCK_REQUIRE_GPU"), nullptr) << why;
    GTEST_SKIP() << "no GPU: " << why;
  }
};

}  // namespace penstock::kernels
