#include <cuda_runtime_api.h>

#include <exception>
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

std::string name() {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, current()), "asking for the device's name");
  return properties.name;
}

std::size_t used_bytes() {
  std::size_t free = 0;
  std::size_t all = 0;
  check(cudaMemGetInfo(&free, &all), "asking for the device's memory");
  return all - free;
}

Memory allocate_pinned(std::size_t bytes) {
  void* address = nullptr;
  check(cudaMallocHost(&address, bytes), "allocating pinned memory");
  return {static_cast<std::byte*>(address), cudaFreeHost};
}

void enqueue_download(void* to_pinned, const void* from, std::size_t bytes, CUstream_st* stream) {
  check(cudaMemcpyAsync(to_pinned, from, bytes, cudaMemcpyDeviceToHost, stream), "downloading");
}

void enqueue_fill(std::byte* to, std::size_t bytes, int value, CUstream_st* stream) {
  check(cudaMemsetAsync(to, value, bytes, stream), "filling memory");
}

void copy(void* to, const void* from, std::size_t bytes, CUstream_st* stream) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copying");
  wait_for(stream);
}

void wait_for(CUstream_st* stream) {
  check(cudaGetLastError(), "launching a kernel");
  check(cudaStreamSynchronize(stream), "running a job");
}

double seconds_of(const std::function<void()>& enqueue, CUstream_st* stream) {
  constexpr int kRepeats = 5;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "starting a capture");
  std::exception_ptr failure;
  try {
    for (int repeat = 0; repeat < kRepeats; ++repeat) enqueue();
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream, &graph);
  const std::shared_ptr<void> owned_graph(graph, [](cudaGraph_t own) {
    if (own) cudaGraphDestroy(own);
  });
  check(status, "ending a capture");
  if (failure) std::rethrow_exception(failure);
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph), "instantiating a graph");
  const std::shared_ptr<void> owned_executable(executable, cudaGraphExecDestroy);
  const auto launch_and_mark = [&] {
    cudaEvent_t event = nullptr;
    check(cudaEventCreate(&event), "creating an event");
    std::shared_ptr<CUevent_st> owned(event, cudaEventDestroy);
    check(cudaGraphLaunch(executable, stream), "launching a graph");
    check(cudaEventRecord(event, stream), "recording an event");
    return owned;
  };
  const auto start = launch_and_mark();
  const auto end = launch_and_mark();
  wait_for(stream);
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "timing");
  return milliseconds / 1000.0 / kRepeats;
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
