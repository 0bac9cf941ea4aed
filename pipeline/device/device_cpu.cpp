// The CPU device: a stream is a thread, and a graph is a list of calls. It keeps to the order that
// streams and events promise and to no other, so ThreadSanitizer sees a missing event as a race.

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/device/device.hpp"
#include "pipeline/device/doorbell.hpp"
#include "pipeline/device/gpu_refusal.hpp"
#include "pipeline/device/thread.hpp"

namespace penstock {
namespace {

using Task = std::function<void()>;

void copy(const Copy& piece) {
  std::copy_n(piece.from, piece.bytes, piece.to);
}

class CpuEvent final : public Event {
 public:
  // The enqueuing thread.
  std::uint64_t next_record() { return ++recorded_; }
  std::uint64_t last_record() const { return recorded_; }

  // The streams' threads.
  void reach(std::uint64_t record) {
    const std::lock_guard lock(mutex_);
    reached_ = record;
    moved_.notify_all();
  }
  void await(std::uint64_t record) {
    std::unique_lock lock(mutex_);
    moved_.wait(lock, [&] { return reached_ >= record; });
  }

 private:
  std::uint64_t recorded_ = 0;
  std::mutex mutex_;
  std::condition_variable moved_;
  std::uint64_t reached_ = 0;
};

struct CpuGraph final : Graph {
  std::vector<Task> tasks;
};

class CpuStream final : public Stream {
 public:
  CpuStream(Priority priority, Doorbell& on_write_back) : on_write_back_(on_write_back) {
    constexpr std::size_t kUsualTasks = 256;
    queued_.reserve(kUsualTasks);
    running_.reserve(kUsualTasks);
    worker_ = std::jthread([this, priority](const std::stop_token& stop) { work(priority, stop); });
  }

  CUstream_st* native() const override { return nullptr; }

  void run_on_cpu(Task kernel) override {
    if (capturing_) {
      capturing_->tasks.push_back(std::move(kernel));
    } else {
      enqueue([this, kernel = std::move(kernel)] { run_kernel(kernel); });
    }
  }

  void upload(std::span<const Copy> copies) override {
    for (const Copy& piece : copies) run_on_cpu([piece] { copy(piece); });
  }

  void download(const Copy& piece) override { upload({&piece, 1}); }

  void gather(const Gather& gather) override {
    run_on_cpu([gather] {
      if (gather.timed) gather.timed->begin_ns = steady_ns();
      copy(gather.table);
      std::for_each_n(gather.items, gather.max_items, copy);
    });
  }

  void write_back(const WriteBack& back) override {
    run_on_cpu([this, back] {
      std::for_each_n(back.results, back.count, copy);
      back.completion->begin_ns = back.state->begin_ns;
      back.completion->end_ns = steady_ns();
      std::atomic_ref(back.completion->ticket).store(*back.ticket, std::memory_order_release);
      on_write_back_.ring();
    });
  }

  void stamp(std::int64_t* time_ns) override {
    run_on_cpu([time_ns] { *time_ns = steady_ns(); });
  }

  void record(Event& event) override {
    auto* own = static_cast<CpuEvent*>(&event);
    enqueue([own, record = own->next_record()] { own->reach(record); });
  }

  void wait(Event& event) override {
    auto* own = static_cast<CpuEvent*>(&event);
    enqueue([own, record = own->last_record()] { own->await(record); });
  }

  std::unique_ptr<Graph> capture(const Task& enqueue_work) override {
    capturing_ = std::make_unique<CpuGraph>();
    enqueue_work();
    return std::move(capturing_);
  }

  void launch(Graph& graph) override {
    enqueue([this, own = static_cast<CpuGraph*>(&graph)] {
      for (const Task& kernel : own->tasks) run_kernel(kernel);
    });
  }

  void check() override {
    if (failed_) throw DeviceError("a kernel failed on the CPU: " + fault_);
  }

  void synchronize() override {
    record(drained_);
    drained_.await(drained_.last_record());
    check();
  }

 private:
  void enqueue(Task task) {
    {
      const std::lock_guard lock(mutex_);
      queued_.push_back(std::move(task));
    }
    has_work_.notify_one();
  }

  /// After a fault no kernel runs, as on a GPU. Events still pass, so that no other stream hangs.
  void run_kernel(const Task& kernel) {
    if (failed_) return;
    try {
      kernel();
    } catch (const std::exception& error) {
      fault_ = error.what();
      failed_ = true;
      on_write_back_.ring();
    }
  }

  void work(Priority priority, const std::stop_token& stop) {
    name_this_thread("lane");
    // Raising a priority needs privileges, so the others step back instead.
    const int step_back = priority == Priority::low ? 10 : priority == Priority::normal ? 2 : 0;
    const auto thread = static_cast<id_t>(gettid());
    setpriority(PRIO_PROCESS, thread, getpriority(PRIO_PROCESS, thread) + step_back);

    std::unique_lock lock(mutex_);
    while (has_work_.wait(lock, stop, [this] { return !queued_.empty(); })) {
      running_.swap(queued_);
      lock.unlock();
      for (const Task& task : running_) task();
      running_.clear();
      lock.lock();
    }
  }

  Doorbell& on_write_back_;
  std::unique_ptr<CpuGraph> capturing_;
  CpuEvent drained_;
  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::vector<Task> queued_;
  std::vector<Task> running_;
  std::string fault_;  ///< Written once, before `failed_`.
  std::atomic<bool> failed_{false};
  std::jthread worker_;
};

class CpuDevice final : public Device {
 public:
  std::string id() const override { return "cpu"; }
  std::string model() const override {
    return concat("CPU, ", std::thread::hardware_concurrency(), " cores");
  }
  std::optional<int> cuda_index() const override { return std::nullopt; }
  void enter() override {}

  std::byte* allocate(MemoryKind /*kind*/, std::size_t bytes) override {
    return static_cast<std::byte*>(std::aligned_alloc(kMemoryAlign, round_up(bytes, kMemoryAlign)));
  }
  void free(MemoryKind /*kind*/, std::byte* memory) noexcept override { std::free(memory); }
  void write(std::byte* to, std::span<const std::byte> from) override {
    copy({from.data(), to, from.size()});
  }

  void read(const std::byte* from, std::span<std::byte> to) override {
    std::copy_n(from, to.size(), to.data());
  }

  std::unique_ptr<Stream> make_stream(Priority priority, Doorbell& on_write_back) override {
    return std::make_unique<CpuStream>(priority, on_write_back);
  }
  std::unique_ptr<Event> make_event() override { return std::make_unique<CpuEvent>(); }
};

}  // namespace

std::shared_ptr<Device> open_cpu_device() {
  return std::make_shared<CpuDevice>();
}

#ifndef PENSTOCK_WITH_CUDA
GpuSurvey survey_gpus() {
  return {.why_none =
              "this build has no CUDA; install the CUDA Toolkit, 12.1 or later, and rebuild"};
}

std::string built_architectures() {
  return {};
}

std::string why_gpu_unusable(int /*index*/) {
  return survey_gpus().why_none;
}

std::shared_ptr<Device> open_cuda_device(int index) {
  throw DeviceError(concat("cuda:", index, " is not available: ", survey_gpus().why_none));
}
#endif

}  // namespace penstock
