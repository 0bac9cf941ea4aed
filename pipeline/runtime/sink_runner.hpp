#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "pipeline/api/sink.hpp"
#include "pipeline/device/doorbell.hpp"
#include "pipeline/runtime/frame_pool.hpp"
#include "pipeline/runtime/options.hpp"
#include "pipeline/runtime/stats.hpp"
#include "pipeline/timeline/counters.hpp"

namespace penstock {

/// Records on their way to one sink. Batches trade places rather than being made anew.
struct RecordBatch {
  /// Only the pages that get used count as memory.
  explicit RecordBatch(std::size_t queue_bytes);

  std::size_t bytes() const { return records.size() * sizeof(Record) + data.size(); }
  bool empty() const { return records.empty() && sources.empty(); }
  void clear();

  std::vector<Record> records;  ///< Their `data` is not set until the sink gets them...
  std::vector<std::byte> data;  ///< ...and lies here meanwhile, one after another.
  /// Retired sources, kept until the records that point at them are written.
  std::vector<std::shared_ptr<const void>> sources;
  std::size_t droppable_bytes = 0;  ///< Of `bytes`, those of sources that do not block.
};

/// A sink with its queue and its thread. Nothing here ever makes a delivery thread wait for it.
class SinkRunner {
 public:
  SinkRunner(SinkOptions options, std::unique_ptr<Sink> sink);
  SinkRunner(const SinkRunner&) = delete;
  SinkRunner& operator=(const SinkRunner&) = delete;
  ~SinkRunner();

  const SinkOptions& options() const { return options_; }
  FramePool& frames() { return frames_; }

  // Delivery threads.
  /// For records that may be dropped. The others are bounded by `holds_back`, but their jobs in
  /// flight may overfill the queue, and that must not cost these their half of it.
  bool has_room(const RecordBatch& staged) const {
    return queued_bytes() + staged.bytes() < options_.queue_bytes ||
           droppable_bytes() + staged.droppable_bytes < options_.queue_bytes / 2;
  }
  void count_drop() { dropped_.fetch_add(1, std::memory_order_relaxed); }
  /// Leaves `batch` empty.
  void submit(RecordBatch& batch);

  // Any thread.
  bool holds_back() const { return is_half_full_.load(std::memory_order_relaxed); }
  void forewarn() { bell_.forewarn(); }
  bool is_idle() const { return queued_bytes() == 0; }
  SinkStats stats() const;
  void measure(const SourceInfo& source, std::vector<Measure>& measures) const {
    sink_->measure(source, measures);
  }

  /// Ends the thread after its current write. What is still queued is not written.
  void stop();

 private:
  std::size_t queued_bytes() const { return queued_bytes_.load(std::memory_order_acquire); }
  std::size_t droppable_bytes() const { return droppable_bytes_.load(std::memory_order_relaxed); }
  /// With the lock held.
  void set_queued_bytes(std::size_t bytes, std::size_t droppable);
  void run(const std::stop_token& stop);
  void write(std::span<const Record> records, const std::stop_token& stop);
  /// Returns whether the records are worth another try.
  bool note_failure(const std::exception& error);

  const SinkOptions options_;
  FramePool frames_;
  std::unique_ptr<Sink> sink_;

  /// On a line that seldom changes, since a dispatcher reads it for every job.
  alignas(64) std::atomic<bool> is_half_full_{false};

  alignas(64) std::mutex mutex_;
  RecordBatch queue_;
  alignas(64) std::atomic<std::size_t> queued_bytes_{0};  ///< With those being written.
  std::atomic<std::size_t> droppable_bytes_{0};
  std::atomic<std::uint64_t> dropped_{0};
  Doorbell bell_;

  // The sink's thread.
  RecordBatch writing_;
  std::optional<std::chrono::steady_clock::time_point> down_since_;
  Counter<> written_;
  Counter<> failed_;
  std::atomic<bool> up_{true};
  std::atomic<bool> closed_{false};
  std::jthread thread_;
};

}  // namespace penstock
