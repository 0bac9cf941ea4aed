#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "pipeline/device/transfer.hpp"

struct CUstream_st;

namespace penstock {

class Doorbell;

enum class Priority : std::uint8_t { low, normal, high };
enum class MemoryKind : std::uint8_t { pinned, device };

/// Of all that a device or an arena hands out.
inline constexpr std::size_t kMemoryAlign = 256;

/// The device has failed. After one in a kernel, nothing more will run in this process.
class DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A point in a stream's work. A wait refers to the latest record at the time of the call.
class Event {
 public:
  virtual ~Event() = default;
};

/// Captured work, for the stream that captured it.
class Graph {
 public:
  virtual ~Graph() = default;
};

/// A queue of work that runs in order. One thread at a time enqueues, and no call but
/// `synchronize` waits. What is enqueued must outlive its run.
class Stream {
 public:
  virtual ~Stream() = default;

  /// Null on the CPU device.
  virtual CUstream_st* native() const = 0;
  /// The CPU device's kernel launch.
  virtual void run_on_cpu(std::function<void()> kernel) = 0;

  // By the copy engines, from and to pinned memory. Uploads cannot be captured.
  virtual void upload(std::span<const Copy> copies) = 0;
  virtual void download(const Copy& piece) = 0;

  virtual void gather(const Gather& gather) = 0;
  virtual void write_back(const WriteBack& write_back) = 0;
  /// Writes the device's clock, in nanoseconds, to pinned memory.
  virtual void stamp(std::int64_t* time_ns) = 0;

  virtual void record(Event& event) = 0;
  virtual void wait(Event& event) = 0;

  /// Records what `enqueue` puts on this stream instead of running it.
  virtual std::unique_ptr<Graph> capture(const std::function<void()>& enqueue) = 0;
  virtual void launch(Graph& graph) = 0;

  /// Brackets enqueued work with a name that a profiler shows (an NVTX range).
  virtual void begin_range(const std::string& /*name*/) {}
  virtual void end_range() {}

  /// Throws `DeviceError` if a launch or a kernel has failed.
  virtual void check() = 0;
  virtual void synchronize() = 0;
};

/// All that the scheduler knows of a processor. Any thread may call it.
class Device {
 public:
  virtual ~Device() = default;

  /// `cpu` or `cuda:N`.
  virtual std::string id() const = 0;
  /// For people, such as `NVIDIA H100 80GB HBM3`.
  virtual std::string model() const = 0;
  /// A GPU needs items uploaded and its completions polled. The CPU device reads slots in place.
  bool is_gpu() const { return cuda_index().has_value(); }
  virtual std::optional<int> cuda_index() const = 0;

  /// Makes the device current on this thread, which must be done before it uses a stream.
  virtual void enter() = 0;

  /// Slow, and may hold up other threads' launches: see `Arena`. Null if there is not enough.
  virtual std::byte* allocate(MemoryKind kind, std::size_t bytes) = 0;
  virtual void free(MemoryKind kind, std::byte* memory) noexcept = 0;
  /// Copies any host memory to the device and waits for that copy alone. For set-up.
  virtual void write(std::byte* to, std::span<const std::byte> from) = 0;
  /// The other way, for a picture that is drawn.
  virtual void read(const std::byte* from, std::span<std::byte> to) = 0;
  /// All of a GPU's memory. 0 for the CPU.
  virtual std::size_t memory_bytes() const { return 0; }

  /// The CPU device rings `on_write_back` after each write-back, so that no core need poll it.
  virtual std::unique_ptr<Stream> make_stream(Priority priority, Doorbell& on_write_back) = 0;
  virtual std::unique_ptr<Event> make_event() = 0;
};

struct GpuSurvey {
  struct Gpu {
    std::string model;
    std::size_t memory_bytes = 0;
    std::string capability;  ///< Such as `9.0`.
  };

  std::string toolkit;  ///< The CUDA version built with; empty in a build without CUDA.
  std::string driver;   ///< The CUDA version that the driver supports; empty without one.
  std::vector<Gpu> gpus;
  std::string why_none;  ///< If `gpus` is empty: the cause, and what to do.
};

GpuSurvey survey_gpus();

std::shared_ptr<Device> open_cpu_device();
/// In the GPU's primary context. Throws `DeviceError`, naming the cause, if there is no such GPU.
std::shared_ptr<Device> open_cuda_device(int index);

}  // namespace penstock
