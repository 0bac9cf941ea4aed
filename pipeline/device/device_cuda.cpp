#include <nvtx3/nvToolsExt.h>

#include <exception>
#include <mutex>
#include <utility>

#include "pipeline/device/device.hpp"
#include "pipeline/device/gpu_refusal.hpp"
#include "pipeline/device/handles_cuda.hpp"
#include "pipeline/device/transfer_cuda.hpp"

namespace penstock {
namespace {

constexpr int kCaptureTries = 8;

struct CudaEvent final : Event {
  OwnedEvent handle;
};

struct CudaGraph final : Graph {
  OwnedExecutable handle;
};

OwnedStream create_stream(Priority priority) {
  int least = 0;
  int greatest = 0;
  check_cuda(cudaDeviceGetStreamPriorityRange(&least, &greatest), "reading stream priorities");
  const int level = priority == Priority::low    ? least
                    : priority == Priority::high ? greatest
                                                 : (least + greatest) / 2;
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, level),
             "creating a stream");
  return OwnedStream(stream);
}

class CudaStream final : public Stream {
 public:
  explicit CudaStream(Priority priority) : stream_(create_stream(priority)) {}

  CUstream_st* native() const override { return stream_.get(); }

  void run_on_cpu(std::function<void()> /*kernel*/) override {
    throw std::logic_error("a CPU kernel cannot run on a CUDA stream");
  }

  void upload(std::span<const Copy> copies) override {
#if CUDART_VERSION >= 13000
    // One call for many copies closes the pauses between them on the copy engine.
    if (copies.size() > 1) return upload_together(copies);
#endif
    for (const Copy& piece : copies) {
      check_cuda(
          cudaMemcpyAsync(piece.to, piece.from, piece.bytes, cudaMemcpyHostToDevice, native()),
          "uploading");
    }
  }

  void download(const Copy& piece) override {
    check_cuda(cudaMemcpyAsync(piece.to, piece.from, piece.bytes, cudaMemcpyDeviceToHost, native()),
               "downloading");
  }

  void gather(const Gather& gather) override { launch_gather(gather, native()); }
  void write_back(const WriteBack& back) override { launch_write_back(back, native()); }
  void stamp(std::int64_t* time_ns) override { launch_stamp(time_ns, native()); }

  void record(Event& event) override {
    check_cuda(cudaEventRecord(static_cast<CudaEvent&>(event).handle.get(), native()),
               "recording an event");
  }

  void wait(Event& event) override {
    check_cuda(cudaStreamWaitEvent(native(), static_cast<CudaEvent&>(event).handle.get()),
               "waiting for an event");
  }

  std::unique_ptr<Graph> capture(const std::function<void()>& enqueue) override {
    OwnedGraph captured;
    for (int tries = 1; !captured; ++tries) captured = try_capture(enqueue, tries == kCaptureTries);
    cudaGraphExec_t executable = nullptr;
    check_cuda(cudaGraphInstantiate(&executable, captured.get()), "instantiating a graph");
    auto graph = std::make_unique<CudaGraph>();
    graph->handle.reset(executable);
    return graph;
  }

  void launch(Graph& graph) override {
    check_cuda(cudaGraphLaunch(static_cast<CudaGraph&>(graph).handle.get(), native()),
               "launching a graph");
  }

  void begin_range(const std::string& name) override { nvtxRangePushA(name.c_str()); }
  void end_range() override { nvtxRangePop(); }

  void check() override {
    check_cuda(cudaGetLastError(), "launching a kernel");
    const cudaError_t status = cudaStreamQuery(native());
    if (status != cudaErrorNotReady) check_cuda(status, "running a job");
  }

  void synchronize() override { check_cuda(cudaStreamSynchronize(native()), "running a job"); }

 private:
  /// Null if it was invalidated. Thread-local mode lets decoders allocate meanwhile, but in any
  /// mode a thread that waits for the whole device ruins a capture, and a library may do that.
  OwnedGraph try_capture(const std::function<void()>& enqueue, bool is_last_try) {
    check_cuda(cudaStreamBeginCapture(native(), cudaStreamCaptureModeThreadLocal),
               "starting a capture");
    std::exception_ptr failure;
    try {
      enqueue();
      check_cuda(cudaGetLastError(), "capturing a launch");
    } catch (...) {
      failure = std::current_exception();
    }
    cudaGraph_t handle = nullptr;
    const cudaError_t status = cudaStreamEndCapture(native(), &handle);
    OwnedGraph graph(handle);
    cudaGetLastError();
    if (status == cudaErrorStreamCaptureInvalidated && !is_last_try) return nullptr;
    if (failure) std::rethrow_exception(failure);
    check_cuda(status, "ending a capture");
    return graph;
  }

#if CUDART_VERSION >= 13000
  void upload_together(std::span<const Copy> copies) {
    to_.clear();
    from_.clear();
    bytes_.clear();
    for (const Copy& piece : copies) {
      to_.push_back(piece.to);
      from_.push_back(piece.from);
      bytes_.push_back(piece.bytes);
    }
    cudaMemcpyAttributes attributes{};
    attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    std::size_t first = 0;
    check_cuda(cudaMemcpyBatchAsync(to_.data(), from_.data(), bytes_.data(), copies.size(),
                                    &attributes, &first, 1, native()),
               "uploading");
  }

  std::vector<void*> to_;
  std::vector<const void*> from_;
  std::vector<std::size_t> bytes_;
#endif

  OwnedStream stream_;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(int index, std::string model) : index_(index), model_(std::move(model)) {
    enter();
    // Whoever else waits in this context, a decoder say, sleeps rather than spins.
    check_cuda(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync), "setting up the device");
    set_up_stream_ = create_stream(Priority::high);
  }

  std::string id() const override { return concat("cuda:", index_); }
  std::string model() const override { return model_; }
  std::optional<int> cuda_index() const override { return index_; }
  void enter() override { check_cuda(cudaSetDevice(index_), "opening the device"); }

  std::byte* allocate(MemoryKind kind, std::size_t bytes) override {
    enter();
    void* memory = nullptr;
    const cudaError_t status =
        kind == MemoryKind::pinned
            ? cudaHostAlloc(&memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped)
            : cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();  // Else this thread's next check would take it for a fault.
      return nullptr;
    }
    check_cuda(status, "allocating memory");
    return static_cast<std::byte*>(memory);
  }

  void free(MemoryKind kind, std::byte* memory) noexcept override {
    cudaSetDevice(index_);
    kind == MemoryKind::pinned ? cudaFreeHost(memory) : cudaFree(memory);
  }

  void write(std::byte* to, std::span<const std::byte> from) override {
    enter();
    check_cuda(
        cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyHostToDevice, set_up_stream_.get()),
        "writing constants");
    check_cuda(cudaStreamSynchronize(set_up_stream_.get()), "writing constants");
  }

  /// On the thread's own stream: a copy on the default one would hold up every decoder.
  void read(const std::byte* from, std::span<std::byte> to) override {
    enter();
    check_cuda(
        cudaMemcpyAsync(to.data(), from, to.size(), cudaMemcpyDeviceToHost, cudaStreamPerThread),
        "downloading a frame");
    check_cuda(cudaStreamSynchronize(cudaStreamPerThread), "downloading a frame");
  }

  std::size_t memory_bytes() const override { return survey_gpus().gpus.at(index_).memory_bytes; }

  std::unique_ptr<Stream> make_stream(Priority priority, Doorbell& /*on_write_back*/) override {
    enter();
    return std::make_unique<CudaStream>(priority);
  }

  std::unique_ptr<Event> make_event() override {
    enter();
    cudaEvent_t handle = nullptr;
    check_cuda(cudaEventCreateWithFlags(&handle, cudaEventDisableTiming), "creating an event");
    auto event = std::make_unique<CudaEvent>();
    event->handle.reset(handle);
    return event;
  }

 private:
  int index_;
  std::string model_;
  OwnedStream set_up_stream_;
};

}  // namespace

std::shared_ptr<Device> open_cuda_device(int index) {
  const GpuSurvey survey = survey_gpus();
  if (index < 0 || std::cmp_greater_equal(index, survey.gpus.size())) {
    throw DeviceError(concat("cuda:", index, " is not available: ",
                             survey.gpus.empty()
                                 ? survey.why_none
                                 : concat("the last GPU is cuda:", survey.gpus.size() - 1)));
  }
  if (const std::string why = why_gpu_unusable(index); !why.empty()) {
    throw DeviceError(concat("cuda:", index, " is not available: ", why));
  }
  return std::make_shared<CudaDevice>(index, survey.gpus[static_cast<std::size_t>(index)].model);
}

}  // namespace penstock
