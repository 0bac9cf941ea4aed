#include <cuda_runtime_api.h>

#include <map>
#include <stdexcept>
#include <string>

#include "kernels/gpu.hpp"

namespace penstock::kernels::gpu {
namespace {

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Else a lack of memory would later pass for a fault.
  throw std::runtime_error(std::string("CUDA failed while ") + doing + ": " +
                           cudaGetErrorString(status));
}

}  // namespace

int current() {
  int index = 0;
  check(cudaGetDevice(&index), "asking for the device");
  return index;
}

void enter(int index) {
  check(cudaSetDevice(index), "opening the device");
}

Memory allocate(std::size_t bytes, CUstream_st* stream) {
  void* address = nullptr;
  check(cudaMalloc(&address, bytes), "allocating a model's tensors");
  Memory memory(static_cast<std::byte*>(address), cudaFree);
  check(cudaMemsetAsync(address, 0, bytes, stream), "clearing a model's tensors");
  return memory;
}

Memory allocate_pinned(std::size_t bytes) {
  void* address = nullptr;
  check(cudaMallocHost(&address, bytes), "allocating pinned memory");
  return {static_cast<std::byte*>(address), cudaFreeHost};
}

void enqueue_download(void* to_pinned, const void* from, std::size_t bytes, CUstream_st* stream) {
  check(cudaMemcpyAsync(to_pinned, from, bytes, cudaMemcpyDeviceToHost, stream), "downloading");
}

void wait_for(CUstream_st* stream) {
  check(cudaStreamSynchronize(stream), "running a job");
}

CUstream_st* worker_stream() {
  thread_local std::map<int, std::shared_ptr<CUstream_st>> streams;
  std::shared_ptr<CUstream_st>& own = streams[current()];
  if (own) return own.get();
  int least = 0;
  int greatest = 0;
  cudaStream_t stream = nullptr;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "reading stream priorities");
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, greatest),
        "creating a stream");
  own.reset(stream, cudaStreamDestroy);
  return stream;
}

void finish_work() {
  check(cudaGetLastError(), "launching a kernel");
  check(cudaStreamSynchronize(worker_stream()), "copying a picture");
}

}  // namespace penstock::kernels::gpu
