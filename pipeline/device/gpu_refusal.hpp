#pragma once

#include <cstdint>
#include <string>

namespace penstock {

/// What is known when a GPU does not load this build's kernels. It has no CUDA types, so that its
/// wording can be tested without a GPU.
struct GpuRefusal {
  enum class Cause : std::uint8_t {
    no_code,       ///< Neither the machine code nor the PTX is for this GPU.
    ptx_too_new,   ///< The PTX is of a later CUDA than the driver knows.
    ptx_invalid,   ///< The driver tried to compile the PTX, and failed.
    jit_missing,   ///< The driver's compiler is not installed.
    jit_disabled,  ///< By `CUDA_DISABLE_PTX_JIT`.
    other,         ///< Nothing to do with the code, such as a GPU whose memory is full.
  };

  Cause cause = Cause::other;
  std::string error;  ///< In CUDA's words.
  std::string model;
  int capability = 0;          ///< 86 for 8.6.
  std::string architectures;   ///< `CMAKE_CUDA_ARCHITECTURES` of this build.
  std::string toolkit;         ///< The CUDA version built with.
  std::string driver;          ///< The CUDA version that the driver supports.
  bool is_ptx_forced = false;  ///< By `CUDA_FORCE_PTX_JIT`, which hides all machine code.
};

/// The cause and the remedy, in one line.
std::string describe(const GpuRefusal& refusal);

/// That line for a GPU of `survey_gpus`, or nothing if it can run this build's kernels. The GPU
/// becomes current on this thread, so this takes the time and the memory of a context.
std::string why_gpu_unusable(int index);

/// The GPUs built for, as in `CMAKE_CUDA_ARCHITECTURES`. Empty in a build without CUDA.
std::string built_architectures();

}  // namespace penstock
