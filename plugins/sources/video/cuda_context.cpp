#include "plugins/sources/video/cuda_context.hpp"

#include <dlfcn.h>

#include <bit>
#include <map>
#include <mutex>

#include "pipeline/api/log.hpp"

namespace penstock::gst {
namespace {

constexpr const char* kDriver = "libcuda.so.1";
constexpr const char* kGstCuda = "libgstcuda-1.0.so.0";
constexpr const char* kMemoryType = "gst.cuda.memory";
/// With `GST_MAP_CUDA`, which lies past the range of its own type.
const auto kReadOnDevice = std::bit_cast<GstMapFlags>(GST_MAP_READ | GST_MAP_FLAG_LAST << 1);

/// How a `GstCudaMemory` begins.
struct CudaMemory : GstMemory {
  void* context;
};

template <class Function>
Function* find(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW);
  return reinterpret_cast<Function*>(handle ? dlsym(handle, name) : nullptr);
}

template <class Function>
Function* need(const char* library, const char* name) {
  if (auto* function = find<Function>(library, name)) return function;
  throw SourceError(SourceState::unsupported, concat("cannot load ", name, " from ", library));
}

void check(int status, const char* action) {
  if (status == 0) return;
  const char* text = nullptr;
  need<int(int, const char**)>(kDriver, "cuGetErrorString")(status, &text);
  throw SourceError(SourceState::failed, concat(action, ": ", text ? text : "unknown error"));
}

/// Once a decoder has stopped, each frame that comes back is freed, which waits for the whole
/// device. That must not happen on a thread that serves other sources.
void let_go(GstBuffer* buffer) {
  if (buffer->pool && !GST_BUFFER_POOL_IS_FLUSHING(buffer->pool)) return gst_buffer_unref(buffer);
  // It is made after the driver has started, so at exit it finishes before the driver ends.
  static const std::unique_ptr<GThreadPool, void (*)(GThreadPool*)> aside(
      g_thread_pool_new(
          [](gpointer frame, gpointer) { gst_buffer_unref(static_cast<GstBuffer*>(frame)); },
          nullptr, 1, TRUE, nullptr),
      [](GThreadPool* pool) { g_thread_pool_free(pool, FALSE, TRUE); });
  g_thread_pool_push(aside.get(), buffer, nullptr);
}

}  // namespace

class CudaContext::HeldFrame final : public Slot {
 public:
  HeldFrame(void* primary, GstBuffer* buffer, std::shared_ptr<HeldCount> count)
      : primary_(primary), buffer_(gst_buffer_ref(buffer)), count_(std::move(count)) {
    ++*count_;
  }

  /// On the thread's own stream: a copy on the default one would hold up every decoder.
  void read(const std::byte* from, std::span<std::byte> to) const override {
    static auto* const push = need<int(void*)>(kDriver, "cuCtxPushCurrent_v2");
    static auto* const pop = need<int(void**)>(kDriver, "cuCtxPopCurrent_v2");
    static auto* const copy =
        need<int(void*, const void*, std::size_t)>(kDriver, "cuMemcpyDtoH_v2_ptds");
    check(push(primary_), "downloading a frame");
    const int status = copy(to.data(), from, to.size());
    void* popped = nullptr;
    pop(&popped);
    check(status, "downloading a frame");
  }

 private:
  void recycle() noexcept override {
    let_go(buffer_);
    --*count_;
    delete this;
  }

  void* primary_;
  GstBuffer* buffer_;
  std::shared_ptr<HeldCount> count_;
};

const CudaContext& CudaContext::of(int gpu) {
  static std::mutex mutex;
  static std::map<int, CudaContext> contexts;
  const std::scoped_lock lock(mutex);
  if (!contexts.contains(gpu)) contexts.emplace(gpu, CudaContext(gpu));
  return contexts.at(gpu);
}

CudaContext::CudaContext(int gpu) {
  if (!need<gboolean()>(kGstCuda, "gst_cuda_load_library")()) {
    throw SourceError(SourceState::unsupported, "GStreamer cannot load NVIDIA's driver");
  }
  int device = 0;
  check(need<int(int*, int)>(kDriver, "cuDeviceGet")(&device, gpu), "finding the GPU");
  check(need<int(void**, int)>(kDriver, "cuDevicePrimaryCtxRetain")(&primary_, device),
        "sharing the GPU's context");
  wrapped_ = need<void*(void*, int)>(kGstCuda, "gst_cuda_context_new_wrapped")(primary_, device);
  if (!wrapped_) throw SourceError(SourceState::failed, "GStreamer cannot use the GPU's context");
  shared_ = need<GstContext*(void*)>(kGstCuda, "gst_context_new_cuda_context")(wrapped_);
}

void CudaContext::share_with(GstElement* pipeline) const {
  gst_element_set_context(pipeline, shared_);
}

std::span<const std::byte> CudaContext::device_bytes(GstBuffer* buffer) const {
  if (gst_buffer_n_memory(buffer) != 1) return {};
  GstMemory* memory = gst_buffer_peek_memory(buffer, 0);
  GstMapInfo map;
  if (!gst_memory_is_type(memory, kMemoryType) ||
      static_cast<CudaMemory*>(memory)->context != wrapped_ ||
      !gst_memory_map(memory, &map, kReadOnDevice)) {
    return {};
  }
  const std::span<const std::byte> bytes(reinterpret_cast<std::byte*>(map.data), map.size);
  gst_memory_unmap(memory, &map);
  // In 1.22 an element waits for its own writes. From 1.24, which has this, it may leave that to
  // us.
  static auto* const wait = find<void(GstMemory*)>(kGstCuda, "gst_cuda_memory_sync");
  if (wait) wait(memory);
  return bytes;
}

Ref<Slot> CudaContext::hold(GstBuffer* buffer, std::shared_ptr<HeldCount> count) const {
  return Ref<Slot>(new HeldFrame(primary_, buffer, std::move(count)));
}

}  // namespace penstock::gst
