#include "pipeline/device/gpu_refusal.hpp"

#include <gtest/gtest.h>

namespace penstock {
namespace {

using Cause = GpuRefusal::Cause;

GpuRefusal l4(Cause cause) {
  return {.cause = cause,
          .error = "CUDA's words",
          .model = "NVIDIA L4",
          .capability = 89,
          .architectures = "75-virtual, 90",
          .toolkit = "12.8",
          .driver = "12.2"};
}

TEST(GpuRefusal, EachWayInWhichPtxFailsHasItsOwnRemedy) {
  const std::string start =
      "NVIDIA L4 (compute capability 8.9) cannot run Penstock's kernels: this build (for "
      "75-virtual, 90) has no machine code for it, and ";
  const std::string end =
      "build with -DCMAKE_CUDA_ARCHITECTURES=89 and a toolkit that knows this GPU";
  const std::pair<Cause, const char*> cases[] = {
      {Cause::no_code, "there is no PTX that suits it; "},
      {Cause::ptx_too_new,
       "the driver, which supports CUDA 12.2, cannot compile PTX from CUDA 12.8; update the "
       "driver to one for CUDA 12.8, or "},
      {Cause::ptx_invalid,
       "the driver failed to compile the PTX (CUDA's words); update the driver, or "},
      {Cause::jit_missing,
       "the driver's PTX compiler, libnvidia-ptxjitcompiler, is missing; install the whole driver "
       "(a container needs the `compute` capability), or "},
      {Cause::jit_disabled,
       "CUDA_DISABLE_PTX_JIT forbids the driver to compile PTX; unset CUDA_DISABLE_PTX_JIT, or "}};
  for (const auto& [cause, middle] : cases) {
    EXPECT_EQ(describe(l4(cause)), std::string(start).append(middle).append(end));
  }
}

TEST(GpuRefusal, TheBuildIsNotBlamedWhenItsMachineCodeIsTurnedOff) {
  GpuRefusal refusal = l4(Cause::jit_disabled);
  refusal.is_ptx_forced = true;
  EXPECT_EQ(describe(refusal),
            "NVIDIA L4 (compute capability 8.9) cannot run Penstock's kernels: CUDA_FORCE_PTX_JIT "
            "turns machine code off, and CUDA_DISABLE_PTX_JIT forbids the driver to compile PTX; "
            "unset CUDA_DISABLE_PTX_JIT, or unset CUDA_FORCE_PTX_JIT");
}

TEST(GpuRefusal, TheBuildIsNotBlamedForABusyGpu) {
  EXPECT_EQ(describe(l4(Cause::other)),
            "NVIDIA L4 (compute capability 8.9) could not be opened: CUDA's words; see in "
            "nvidia-smi whether other processes hold it or its memory");
}

TEST(GpuRefusal, ACardBeforeTuringIsTooOldWhateverCudaSays) {
  for (const Cause cause : {Cause::no_code, Cause::ptx_too_new, Cause::other}) {
    EXPECT_EQ(describe({.cause = cause, .model = "Tesla V100", .capability = 70}),
              "Tesla V100 (compute capability 7.0) is older than Turing (7.5), the oldest that "
              "Penstock supports; use a newer GPU, or the device \"cpu\"");
  }
  const GpuRefusal turing{.cause = Cause::no_code, .model = "Tesla T4", .capability = 75};
  EXPECT_EQ(describe(turing).find("older"), std::string::npos);
}

}  // namespace
}  // namespace penstock
