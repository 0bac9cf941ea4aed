#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <future>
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
  struct KeptSource {
    std::shared_ptr<const SourceHandle> handle;
    bool has_ended = false;
  };

  /// Only the pages that get used count as memory.
  explicit RecordBatch(std::size_t queue_bytes);

  std::size_t bytes() const {
    return (records.size() + sources.size()) * sizeof(Record) + data.size();
  }
  bool empty() const { return records.empty() && sources.empty(); }
  void clear();

  std::vector<Record> records;  ///< Their `data` is not set until the sink gets them...
  std::vector<std::byte> data;  ///< ...and lies here meanwhile, one after another.
  /// Those that give this sink no more, kept until the records that point at them are written.
  std::vector<KeptSource> sources;
  std::size_t droppable_bytes = 0;  ///< Of `bytes`, those of sources that do not block.
  std::size_t waiting_frames = 0;   ///< Of sources that do.
};

/// A sink with its queue and its thread. Nothing here ever makes a delivery thread wait for it.
///
///     opened ─start─► waits for earlier sinks ─► writes ─leave─► writes the rest ─► closed, ended
class SinkRunner final : public SinkHost {
 public:
  /// Opens the sink.
  SinkRunner(SinkOptions options, std::unique_ptr<Sink> sink, std::string state_dir);
  SinkRunner(const SinkRunner&) = delete;
  SinkRunner& operator=(const SinkRunner&) = delete;
  ~SinkRunner() override;

  const std::string& name() const override { return options_.name; }
  const std::string& state_dir() const override { return state_dir_; }
  void set_reachable(bool reachable) override { reachable_ = reachable; }
  void count_lost(std::uint64_t records) override { dropped_ += records; }
  void count_failed(std::uint64_t records) override { failed_ += records; }

  /// The sink begins once `earlier` are ready, or have had a few seconds.
  void start(std::vector<std::shared_future<void>> earlier);
  /// Before any pipeline's feeds change, which is before `leave`.
  void note_put_out() { put_out_ = true; }
  bool is_put_out() const { return put_out_; }
  /// It closes once it has no feeder and nothing to write.
  void leave();
  /// Ready once the sink has closed.
  std::shared_future<void> ended() const { return ended_; }
  bool has_ended() const;

  /// Its `inputs` and `accept` are only the first ones: a `Feed` has today's.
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
  void add_feeder() { ++feeders_; }
  void remove_feeder();

  // Any thread.
  bool holds_back() const { return is_half_full_.load(std::memory_order_relaxed); }
  void forewarn() { bell_.forewarn(); }
  bool is_idle() const { return queued_bytes() == 0 && !sink_->is_busy(); }
  bool wants_packets() const { return wants_packets_; }
  void take_packet(const SourceInfo& source, const std::shared_ptr<const Packet>& packet) {
    sink_->take_packet(source, packet);
  }
  SinkStats stats() const;
  void measure(const SourceInfo& source, std::vector<Measure>& measures) const {
    sink_->measure(source, measures);
  }

  /// Closes the sink after its current write. What is still queued is not written.
  void request_stop();
  /// The same, and waits for that.
  void stop();

 private:
  std::size_t queued_bytes() const { return queued_bytes_.load(std::memory_order_acquire); }
  std::size_t droppable_bytes() const { return droppable_bytes_.load(std::memory_order_relaxed); }
  /// With the lock held.
  void set_queued_bytes(std::size_t bytes, std::size_t droppable);
  void run(const std::stop_token& stop);
  void write_queue(const std::stop_token& stop);
  void write(std::span<const Record> records, const std::stop_token& stop);
  void begin();
  void tick();
  /// Logs what `action` throws, if the sink has begun.
  template <class Action>
  void guarded(Action action);
  /// Returns whether the records are worth another try.
  bool note_failure(const std::exception& error);

  const SinkOptions options_;
  const std::string state_dir_;
  const bool wants_packets_;
  FramePool frames_;
  std::unique_ptr<Sink> sink_;

  /// On a line that seldom changes, since a dispatcher reads it for every job.
  alignas(64) std::atomic<bool> is_half_full_{false};

  alignas(64) std::mutex mutex_;
  RecordBatch queue_;
  std::size_t waiting_frames_ = 0;                        ///< With those being written.
  alignas(64) std::atomic<std::size_t> queued_bytes_{0};  ///< With those being written.
  std::atomic<std::size_t> droppable_bytes_{0};
  std::atomic<std::uint64_t> dropped_{0};
  std::atomic<std::uint64_t> failed_{0};
  std::atomic<int> feeders_{0};
  std::atomic<bool> put_out_{false};
  std::atomic<bool> leaving_{false};
  std::atomic<bool> reachable_{true};
  Doorbell bell_;

  // The sink's thread.
  RecordBatch writing_;
  std::optional<std::chrono::steady_clock::time_point> down_since_;
  bool begun_ = false;
  std::chrono::steady_clock::time_point ticked_;
  std::chrono::steady_clock::time_point logged_;
  std::promise<void> ending_;
  std::shared_future<void> ended_ = ending_.get_future();
  Counter<> written_;
  std::atomic<bool> up_{true};
  std::atomic<bool> closed_{false};
  std::jthread thread_;
};

}  // namespace penstock
