// What one would write with NPP: five calls a frame, captured in graphs, on several streams. It
// does not write the padding. NPP is no dependency of Penstock, so scripts/gpu-bench builds this
// where it is found.

#include <npp.h>

#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include "npp_chain.hpp"

namespace {

constexpr NppiSize kFrame{1920, 1080};
constexpr NppiSize kContent{640, 360};
constexpr int kSide = 640;
constexpr int kPlane = kSide * kSide;

void check(int status) {
  if (status != 0) throw std::runtime_error("status " + std::to_string(status));
}

struct Worker {
  Worker() {
    check(cudaStreamCreateWithFlags(&context.hStream, cudaStreamNonBlocking));
    check(cudaGetDevice(&context.nCudaDeviceId));
    cudaDeviceProp device{};
    check(cudaGetDeviceProperties(&device, context.nCudaDeviceId));
    context.nMultiProcessorCount = device.multiProcessorCount;
    context.nMaxThreadsPerMultiProcessor = device.maxThreadsPerMultiProcessor;
    context.nMaxThreadsPerBlock = device.maxThreadsPerBlock;
    context.nSharedMemPerBlock = device.sharedMemPerBlock;
    context.nCudaDevAttrComputeCapabilityMajor = device.major;
    context.nCudaDevAttrComputeCapabilityMinor = device.minor;
    context.nStreamFlags = cudaStreamNonBlocking;
    check(cudaMalloc(&rgb, kFrame.width * kFrame.height * 3));
    check(cudaMalloc(&small, kPlane * 3));
    check(cudaMalloc(&packed, kPlane * 3 * sizeof(float)));
    check(cudaMalloc(&tensor, kPlane * 3 * sizeof(float)));
  }
  Worker(const Worker&) = delete;
  ~Worker() {
    for (cudaGraphExec_t graph : graphs) cudaGraphExecDestroy(graph);
    for (void* memory : std::initializer_list<void*>{rgb, small, packed, tensor}) cudaFree(memory);
    cudaStreamDestroy(context.hStream);
  }

  void enqueue(const std::byte* frame) const {
    const auto* luma = reinterpret_cast<const Npp8u*>(frame);
    const Npp8u* const planes[] = {luma, luma + kFrame.width * kFrame.height};
    const Npp32f scale[] = {1.0F / 255, 1.0F / 255, 1.0F / 255};
    Npp32f* content = tensor + (kSide - kContent.height) / 2 * kSide;
    Npp32f* const outputs[] = {content, content + kPlane, content + 2 * kPlane};
    constexpr int kFloatRow = kSide * sizeof(float);
    check(nppiNV12ToRGB_709CSC_8u_P2C3R_Ctx(planes, kFrame.width, rgb, kFrame.width * 3, kFrame,
                                            context));
    check(nppiResize_8u_C3R_Ctx(rgb, kFrame.width * 3, kFrame, {0, 0, kFrame.width, kFrame.height},
                                small, kSide * 3, kContent, {0, 0, kContent.width, kContent.height},
                                NPPI_INTER_LINEAR, context));
    check(nppiConvert_8u32f_C3R_Ctx(small, kSide * 3, packed, kFloatRow * 3, kContent, context));
    check(nppiMulC_32f_C3IR_Ctx(scale, packed, kFloatRow * 3, kContent, context));
    check(nppiCopy_32f_C3P3R_Ctx(packed, kFloatRow * 3, outputs, kFloatRow, kContent, context));
  }

  void capture(const std::byte* frame) {
    cudaGraph_t graph = nullptr;
    check(cudaStreamBeginCapture(context.hStream, cudaStreamCaptureModeThreadLocal));
    enqueue(frame);
    check(cudaStreamEndCapture(context.hStream, &graph));
    check(cudaGraphInstantiate(&graphs.emplace_back(), graph));
    check(cudaGraphDestroy(graph));
  }

  NppStreamContext context{};
  Npp8u* rgb = nullptr;
  Npp8u* small = nullptr;
  Npp32f* packed = nullptr;
  Npp32f* tensor = nullptr;
  std::vector<cudaGraphExec_t> graphs;  ///< One for each of its frames.
};

double measure(std::vector<Worker>& workers, double seconds) {
  const auto start = std::chrono::steady_clock::now();
  double frames = 0;
  std::chrono::duration<double> elapsed{};
  do {
    for (std::size_t k = 0; k < workers.back().graphs.size(); ++k) {
      for (Worker& worker : workers) {
        check(cudaGraphLaunch(worker.graphs[k], worker.context.hStream));
        ++frames;
      }
    }
    elapsed = std::chrono::steady_clock::now() - start;
  } while (elapsed.count() < seconds);
  for (Worker& worker : workers) check(cudaStreamSynchronize(worker.context.hStream));
  elapsed = std::chrono::steady_clock::now() - start;
  return frames / elapsed.count();
}

}  // namespace

double npp_chain(const std::byte* const* frames, int count, int streams, double seconds,
                 std::size_t pixel, float* rgb) try {
  std::vector<Worker> workers(streams);
  workers[0].enqueue(frames[0]);
  check(cudaStreamSynchronize(workers[0].context.hStream));
  check(cudaMemcpy2D(rgb, sizeof(float), workers[0].tensor + pixel, kPlane * sizeof(float),
                     sizeof(float), 3, cudaMemcpyDeviceToHost));
  for (int frame = 0; frame < count; ++frame) workers[frame % streams].capture(frames[frame]);
  measure(workers, 0);
  return measure(workers, seconds);
} catch (const std::exception& error) {
  std::fprintf(stderr, "the NPP chain failed: %s\n", error.what());
  return 0;
}
