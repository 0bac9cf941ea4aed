#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_set>
#include <vector>

#include "pipeline/api/log_throttle.hpp"
#include "pipeline/api/sink.hpp"
#include "pipeline/deliver/bequest.hpp"
#include "pipeline/deliver/encoder_pool.hpp"
#include "pipeline/deliver/frame_pool.hpp"
#include "pipeline/deliver/record_batch.hpp"
#include "pipeline/deliver/sink_progress.hpp"
#include "pipeline/device/doorbell.hpp"
#include "pipeline/plan/counters.hpp"
#include "pipeline/plan/options.hpp"
#include "pipeline/plan/stats.hpp"

namespace penstock {

/// A sink with its queue and its thread. Nothing here ever makes a delivery thread wait for it.
///
///     opened ─start─► waits for earlier sinks ─► writes ─leave─► writes the rest ─► closed, ended
class SinkRunner final : public SinkHost {
 public:
  /// Opens the sink.
  SinkRunner(SinkOptions options, std::unique_ptr<Sink> sink, std::string state_dir,
             std::shared_ptr<EncoderPool> encoders);
  SinkRunner(const SinkRunner&) = delete;
  SinkRunner& operator=(const SinkRunner&) = delete;
  ~SinkRunner() override;

  const std::string& name() const override { return options_.name; }
  const std::string& state_dir() const override { return state_dir_; }
  void set_reachable(bool reachable) override { reachable_ = reachable; }
  void count_lost(std::uint64_t records) override { dropped_ += records; }
  void count_failed(std::uint64_t records) override { failed_ += records; }
  void count_kept(std::uint64_t records) override { kept_ += records; }
  void hold_files(bool holds) override;
  void note_completed(const std::string& path) override { progress_.note_completed(path); }
  void announce(const SourceInfo& source, Value data) override;

  /// The sink begins once `earlier` are ready, or have had a few seconds.
  void start(std::vector<std::shared_future<void>> earlier);
  /// Before any pipeline's feeds change, which is before `leave`.
  void note_put_out();
  bool is_put_out() const { return put_out_; }
  /// Once it is put out: `heir` gets what it cannot write.
  void bequeath_to(const SinkRunner& heir);
  /// It closes once it has no feeder and nothing to write.
  void leave();
  /// Ready once the sink has closed.
  std::shared_future<void> ended() const { return ended_; }
  bool has_ended() const;

  /// Its `inputs` and `accept` are only the first ones: a `SinkFeed` has today's.
  const SinkOptions& options() const { return options_; }
  FramePool& frames() { return frames_; }

  // Delivery threads.
  /// For records that may be dropped. The others are bounded by `holds_back`, but their jobs in
  /// flight may overfill the queue, and that must not cost these their half of it.
  bool has_room(const RecordBatch& staged) const {
    return queued_bytes() + staged.bytes() < options_.queue_bytes ||
           droppable_bytes() + staged.droppable_bytes < options_.queue_bytes / 2;
  }
  void count_drop(const Record& record) {
    (record.is_live ? dropped_ : failed_).fetch_add(1, std::memory_order_relaxed);
  }
  /// Leaves `batch` empty.
  void submit(RecordBatch& batch);
  /// Until it has written what is submitted with that file, or is put out.
  void hold(FileProgress& file);
  void add_feeder() { ++feeders_; }
  void remove_feeder();

  // Any thread.
  bool holds_back() const { return is_half_full_.load(std::memory_order_relaxed); }
  void forewarn() { bell_.forewarn(); }
  bool is_idle() const {
    return inherited_->unsettled() == 0 && unsettled_ == 0 && queued_bytes() == 0 &&
           !sink_->is_busy();
  }
  /// The sink as one of the interfaces that it may have beside `Sink`, or null.
  template <class Interface>
  Interface* as() const {
    return dynamic_cast<Interface*>(sink_.get());
  }
  SinkStats stats() const;

  /// Closes the sink after its current write. What is still queued is not written, and counts
  /// as failed from now on, since the write may never return.
  void request_stop();
  /// The same, and waits for that.
  void stop();

 private:
  std::size_t queued_bytes() const { return queued_bytes_.load(std::memory_order_acquire); }
  std::size_t droppable_bytes() const { return droppable_bytes_.load(std::memory_order_relaxed); }
  /// With the lock held.
  void set_queued_bytes(std::size_t bytes, std::size_t droppable);
  void release(FileProgress& file, bool is_whole);
  void give_up_holds();
  void run(const std::stop_token& stop);
  void write_queue(const std::stop_token& stop);
  /// False if the sink was still waiting when it had to stop.
  bool end_source(const SourceInfo& source, const std::stop_token& stop);
  void write_inherited(const std::stop_token& stop);
  void write(std::span<const Record> records, const std::stop_token& stop);
  void give_up(std::span<const Record> records, bool is_stopped);
  std::shared_ptr<Bequest> heir();
  /// Offers `stretch` once, and takes what was written off its front.
  void write_some(std::span<const Record>& stretch);
  void begin();
  void tick();
  /// Logs what `action` throws, if the sink has begun.
  template <class Action>
  void guarded(Action action);
  /// Returns whether the records are worth another try.
  bool note_failure(const std::exception& error);
  void note_success();

  const SinkOptions options_;
  const std::string state_dir_;
  const std::shared_ptr<EncoderPool> encoders_;
  FramePool frames_;
  std::unique_ptr<Sink> sink_;
  const std::shared_ptr<Bequest> inherited_ = std::make_shared<Bequest>();

  /// On a line that seldom changes, since a dispatcher reads it for every job.
  alignas(64) std::atomic<bool> is_half_full_{false};

  alignas(64) std::mutex mutex_;
  RecordBatch queue_;
  std::unordered_multiset<FileProgress*> holds_;  ///< Its batches keep them alive.
  std::shared_ptr<Bequest> heir_;
  bool holds_files_ = false;
  std::size_t waiting_frames_ = 0;                        ///< With those being written.
  alignas(64) std::atomic<std::size_t> queued_bytes_{0};  ///< With those being written.
  std::atomic<std::size_t> droppable_bytes_{0};
  std::atomic<std::uint64_t> dropped_{0};
  std::atomic<std::uint64_t> failed_{0};
  std::atomic<std::uint64_t> kept_{0};
  /// Records that it was given, and has neither written, counted as lost nor passed on.
  std::atomic<std::uint64_t> unsettled_{0};
  std::atomic<bool> stopping_{false};
  std::atomic<int> feeders_{0};
  std::atomic<bool> put_out_{false};
  std::atomic<bool> leaving_{false};
  std::atomic<bool> reachable_{true};
  Doorbell bell_;

  // The sink's thread.
  RecordBatch writing_;
  SinkProgress progress_;
  bool is_down_ = false;
  std::chrono::steady_clock::time_point patient_until_;
  bool was_waiting_ = false;
  bool has_bequeathed_ = false;
  bool begun_ = false;
  std::chrono::steady_clock::time_point ticked_;
  LogThrottle error_log_;
  std::promise<void> ending_;
  std::shared_future<void> ended_ = ending_.get_future();
  Counter<> written_;
  std::atomic<bool> up_{true};
  std::atomic<bool> closed_{false};
  std::jthread thread_;
};

}  // namespace penstock
