// A plugin for test_faults.py. Its stage passes items until number `at`, whose kernel faults or
// keeps the device busy. It compiles as CUDA, or as C++ for the CPU device alone.

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <thread>

#include "pipeline/api/plugin.hpp"

namespace {

using namespace penstock;

enum class Act : std::uint32_t { pass, fault, spin };

#ifdef __CUDACC__
__device__ std::int64_t now_ns() {
  std::int64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
  return now;
}

__global__ void act_for_a_second(const Act* acts, const std::uint32_t* count) {
  if (blockIdx.x >= *count) return;
  if (acts[blockIdx.x] == Act::fault) __trap();
  const std::int64_t until_ns = now_ns() + (acts[blockIdx.x] == Act::spin ? 1'000'000'000 : 0);
  while (now_ns() < until_ns) __nanosleep(100'000);
}

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}
#endif

class Faulty final : public DeviceStage {
 public:
  explicit Faulty(const Setting& params)
      : at_(params["at"].integer()), spin_s_(params["spin_s"].integer()) {}

  Shape output() const override { return {}; }
  Needs needs() const override { return {.entry_bytes = sizeof(Act)}; }

  void prepare(Work& work) const noexcept override {
    const Act planted = spin_s_ > 0 ? Act::spin : Act::fault;
    new (work.entry) Act{work.item->seq == at_ ? planted : Act::pass};
  }

#ifdef __CUDACC__
  /// Loads the kernel, so that a GPU that cannot run it is told from the planted fault.
  std::shared_ptr<void> set_up(const Launch& launch) const override {
    cudaFuncAttributes attributes{};
    if (launch.cuda_stream()) check(cudaFuncGetAttributes(&attributes, act_for_a_second));
    return nullptr;
  }
#endif

  void enqueue(const Launch& launch) const override {
    const auto* acts = static_cast<const Act*>(launch.entries);
#ifdef __CUDACC__
    if (cudaStream_t stream = launch.cuda_stream()) {
      // A kernel for each second, so that none outlives a process that is killed by more than one.
      for (std::int64_t second = 0; second < std::max<std::int64_t>(spin_s_, 1); ++second) {
        act_for_a_second<<<launch.max_items, 1, 0, stream>>>(acts, launch.count);
      }
      return check(cudaGetLastError());
    }
#endif
    launch.run_on_cpu([acts, count = launch.count, spin = std::chrono::seconds(spin_s_)] {
      for (const Act act : std::span(acts, *count)) {
        if (act == Act::fault) throw std::runtime_error("a planted fault");
        if (act == Act::spin) std::this_thread::sleep_for(spin);
      }
    });
  }

  void report(const Result& /*result*/, Emitter& emit) const override {
    emit.record().add("passed", true);
  }

 private:
  std::uint64_t at_;
  std::int64_t spin_s_;
};

}  // namespace

PENSTOCK_PLUGIN(registry) {
  registry.add(StageType{
      .name = "faulty",
      .params = {Param::integer("at", "The item's seq.").preset(0),
                 Param::integer("spin_s", "0 for a fault.").preset(0).range(0, 40)},
      .takes = {Kind::picture},
      .gives = Kind::values,
      .make = [](const Setting& params, auto) { return std::make_unique<Faulty>(params); }});
}
