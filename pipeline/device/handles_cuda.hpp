#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string_view>
#include <type_traits>

#include "pipeline/api/log.hpp"
#include "pipeline/device/device.hpp"

namespace penstock {

inline void check_cuda(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Else this thread's next launch would be blamed for it too.
  throw DeviceError(concat("CUDA failed while ", doing, ": ", cudaGetErrorString(status), " (",
                           cudaGetErrorName(status), ")"));
}

/// Owns a CUDA handle. Destroying one fails after a fault, and there is nothing to do about that.
template <class Handle, cudaError_t (*Destroy)(Handle)>
using CudaHandle = std::unique_ptr<std::remove_pointer_t<Handle>,
                                   std::integral_constant<cudaError_t (*)(Handle), Destroy>>;

using OwnedStream = CudaHandle<cudaStream_t, cudaStreamDestroy>;
using OwnedEvent = CudaHandle<cudaEvent_t, cudaEventDestroy>;
using OwnedGraph = CudaHandle<cudaGraph_t, cudaGraphDestroy>;
using OwnedExecutable = CudaHandle<cudaGraphExec_t, cudaGraphExecDestroy>;

}  // namespace penstock
