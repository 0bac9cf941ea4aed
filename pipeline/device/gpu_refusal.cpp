#include "pipeline/device/gpu_refusal.hpp"

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

using Cause = GpuRefusal::Cause;

constexpr int kTuring = 75;

struct Advice {
  std::string cause;
  std::string remedy;  ///< Empty if only machine code helps.
};

Advice advise_on_ptx(const GpuRefusal& refusal) {
  switch (refusal.cause) {
    case Cause::ptx_too_new:
      return {concat("the driver, which supports CUDA ", refusal.driver,
                     ", cannot compile PTX from CUDA ", refusal.toolkit),
              concat("update the driver to one for CUDA ", refusal.toolkit)};
    case Cause::ptx_invalid:
      return {concat("the driver failed to compile the PTX (", refusal.error, ')'),
              "update the driver"};
    case Cause::jit_missing:
      return {"the driver's PTX compiler, libnvidia-ptxjitcompiler, is missing",
              "install the whole driver (a container needs the `compute` capability)"};
    case Cause::jit_disabled:
      return {"CUDA_DISABLE_PTX_JIT forbids the driver to compile PTX",
              "unset CUDA_DISABLE_PTX_JIT"};
    default:
      return {"there is no PTX that suits it", ""};
  }
}

}  // namespace

std::string describe(const GpuRefusal& refusal) {
  const std::string gpu = concat(refusal.model, " (compute capability ", refusal.capability / 10,
                                 '.', refusal.capability % 10, ')');
  if (refusal.capability < kTuring) {
    return concat(gpu, " is older than Turing (7.5), the oldest that Penstock supports; ",
                  "use a newer GPU, or the device \"cpu\"");
  }
  if (refusal.cause == Cause::other) {
    return concat(gpu, " could not be opened: ", refusal.error,
                  "; see in nvidia-smi whether other processes hold it or its memory");
  }
  const Advice ptx = advise_on_ptx(refusal);
  const std::string cause =
      refusal.is_ptx_forced
          ? "CUDA_FORCE_PTX_JIT turns machine code off"
          : concat("this build (for ", refusal.architectures, ") has no machine code for it");
  const std::string remedy =
      refusal.is_ptx_forced ? "unset CUDA_FORCE_PTX_JIT"
                            : concat("build with -DCMAKE_CUDA_ARCHITECTURES=", refusal.capability,
                                     " and a toolkit that knows this GPU");
  return concat(gpu, " cannot run Penstock's kernels: ", cause, ", and ", ptx.cause, "; ",
                ptx.remedy, ptx.remedy.empty() ? "" : ", or ", remedy);
}

}  // namespace penstock
