// Stands in for libcuda.so.1, as far as GStreamer's decoders and `CudaContext` use it.

#include <cstdlib>
#include <cstring>

#include "tests/nvdec/mock.hpp"

namespace penstock::mock {

std::atomic<int> contexts_made;
std::atomic<int> frames_allocated;
std::atomic<int> busy_ms;
std::atomic<std::thread::id> last_to_free;

namespace {

/// The layout of `CUDA_MEMCPY2D`.
struct Copy2d {
  struct Side {
    char* row(std::size_t index) const { return (is_on_host() ? host : device) + index * pitch; }
    bool is_on_host() const { return memory_type == 1; }

    std::size_t x, y;
    int memory_type;
    char *host, *device, *array;
    std::size_t pitch;
  };

  Side from, to;
  std::size_t row_bytes, rows;
};

int context;

template <class T>
int give(T* place, T value) {
  *place = value;
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, cppcoreguidelines-no-malloc): the driver's interface.
extern "C" {

int cuDeviceGetCount(int* count) {
  return give(count, 1);
}
int cuDeviceGet(int* device, int /*index*/) {
  return give(device, 0);
}
int cuDeviceGetAttribute(int* value, int /*attribute*/, int /*device*/) {
  return give(value, 512);
}
int cuDeviceCanAccessPeer(int* can, int /*device*/, int /*peer*/) {
  return give(can, 0);
}
int cuDeviceGetName(char* name, int /*size*/, int /*device*/) {
  return give(name, '\0');
}
int cuGetErrorString(int /*error*/, const char** text) {
  return give<const char*>(text, "the mock refuses");
}
int cuGetErrorName(int error, const char** text) {
  return cuGetErrorString(error, text);
}
int cuDevicePrimaryCtxRetain(void** made, int /*device*/) {
  return give<void*>(made, &context);
}
int cuCtxCreate_v2(void** made, unsigned /*flags*/, int /*device*/) {
  ++contexts_made;
  return give<void*>(made, &context);
}
int cuStreamCreate() {
  std::this_thread::sleep_for(std::chrono::milliseconds(busy_ms));
  return 0;
}
int cuMemAllocPitch_v2(void** memory, std::size_t* pitch, std::size_t row_bytes, std::size_t rows) {
  ++frames_allocated;
  *pitch = (row_bytes + 511) / 512 * 512;
  return give(memory, std::aligned_alloc(512, *pitch * rows));
}
int cuMemFree_v2(void* memory) {
  std::free(memory);
  last_to_free = std::this_thread::get_id();
  --frames_allocated;
  return 0;
}
int cuMemAllocHost_v2(void** memory, std::size_t bytes) {
  return give(memory, std::malloc(bytes));
}
int cuMemFreeHost(void* memory) {
  std::free(memory);
  return 0;
}
int cuMemcpy2D_v2(const Copy2d* copy) {
  for (std::size_t row = 0; row < copy->rows; ++row) {
    std::memcpy(copy->to.row(row), copy->from.row(row), copy->row_bytes);
  }
  return 0;
}
int cuMemcpy2DAsync_v2(const Copy2d* copy) {
  return cuMemcpy2D_v2(copy);
}
int cuMemcpyDtoH_v2_ptds(void* to, const void* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
  return 0;
}

// These only have to succeed, or to exist. They are all one function.
int cuInit() {
  return 0;
}
[[gnu::alias("cuInit")]] int cuCtxDestroy_v2(), cuCtxPopCurrent_v2(), cuCtxPushCurrent_v2(),
    cuCtxEnablePeerAccess(), cuCtxDisablePeerAccess(), cuGraphicsMapResources(),
    cuGraphicsUnmapResources(), cuGraphicsResourceSetMapFlags_v2(),
    cuGraphicsSubResourceGetMappedArray(), cuGraphicsResourceGetMappedPointer_v2(),
    cuGraphicsUnregisterResource(), cuMemAlloc_v2(), cuStreamDestroy(), cuStreamSynchronize(),
    cuDriverGetVersion(), cuModuleLoadData(), cuModuleUnload(), cuModuleGetFunction(),
    cuTexObjectCreate(), cuTexObjectDestroy(), cuLaunchKernel(), cuGraphicsGLRegisterImage(),
    cuGraphicsGLRegisterBuffer(), cuGLGetDevices_v2();
}
// NOLINTEND(readability-identifier-naming, cppcoreguidelines-no-malloc)

}  // namespace penstock::mock
