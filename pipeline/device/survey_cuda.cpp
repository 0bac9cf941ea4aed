// Which GPUs there are, and why one cannot be used.

#include <cstdlib>
#include <mutex>

#include "pipeline/device/device.hpp"
#include "pipeline/device/gpu_refusal.hpp"
#include "pipeline/device/handles_cuda.hpp"
#include "pipeline/device/transfer_cuda.hpp"

namespace penstock {
namespace {

std::string version_text(int version) {
  return concat(version / 1000, '.', version % 1000 / 10);
}

bool is_switched_on(const char* variable) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the environment changes only at start-up.
  const char* value = std::getenv(variable);
  return value != nullptr && *value == '1';
}

GpuRefusal::Cause cause_of(cudaError_t status) {
  using Cause = GpuRefusal::Cause;
  switch (status) {
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
      return is_switched_on("CUDA_DISABLE_PTX_JIT") ? Cause::jit_disabled : Cause::no_code;
    case cudaErrorUnsupportedPtxVersion:
      return Cause::ptx_too_new;
    case cudaErrorInvalidPtx:
      return Cause::ptx_invalid;
    case cudaErrorJitCompilerNotFound:
      return Cause::jit_missing;
    case cudaErrorJitCompilationDisabled:
      return Cause::jit_disabled;
    default:
      return Cause::other;
  }
}

}  // namespace

GpuSurvey survey_gpus() {
  // Streams past this number share hardware queues, where an urgent job waits behind another
  // pipeline's upload. The driver reads it when it starts; the user's own value wins.
  static std::once_flag once;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the first survey is part of start-up.
  std::call_once(once, [] { setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0); });

  GpuSurvey survey{.toolkit = version_text(CUDART_VERSION)};
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    survey.why_none = "no NVIDIA driver was found; install one, or give the container a GPU";
    return survey;
  }
  survey.driver = version_text(driver);
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    survey.why_none = concat("the driver supports CUDA ", survey.driver, " and this build needs ",
                             survey.toolkit, "; update the driver, or build with an older toolkit");
  } else if (status != cudaSuccess || count == 0) {
    survey.why_none = concat(cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status),
                             "; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  }
  for (int index = 0; status == cudaSuccess && index < count; ++index) {
    cudaDeviceProp properties{};
    check_cuda(cudaGetDeviceProperties(&properties, index), "reading a GPU's properties");
    survey.gpus.push_back({properties.name, properties.totalGlobalMem,
                           concat(properties.major, '.', properties.minor)});
  }
  return survey;
}

std::string built_architectures() {
  return PENSTOCK_CUDA_ARCHITECTURES;
}

// All kernels are built for the same GPUs, so one speaks for the rest.
std::string why_gpu_unusable(int index) {
  cudaFuncAttributes attributes{};
  cudaError_t status = cudaSetDevice(index);
  if (status == cudaSuccess) status = cudaFuncGetAttributes(&attributes, sample_kernel());
  if (status == cudaSuccess) return {};
  cudaGetLastError();  // Else this thread's next check would take it for a fault.

  cudaDeviceProp properties{};
  if (cudaGetDeviceProperties(&properties, index) != cudaSuccess) return cudaGetErrorString(status);
  int driver = 0;
  cudaDriverGetVersion(&driver);
  return describe(GpuRefusal{.cause = cause_of(status),
                             .error = cudaGetErrorString(status),
                             .model = properties.name,
                             .capability = properties.major * 10 + properties.minor,
                             .architectures = built_architectures(),
                             .toolkit = version_text(CUDART_VERSION),
                             .driver = version_text(driver),
                             .is_ptx_forced = is_switched_on("CUDA_FORCE_PTX_JIT")});
}

}  // namespace penstock
