#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "pipeline/deliver/record_batch.hpp"

namespace penstock {

class BatchEncoder;

/// The threads that encode records ahead of the sinks' own. They start when a sink first falls
/// behind, so a light load has none, and no record waits for one to wake.
class EncoderPool {
 public:
  EncoderPool() = default;
  EncoderPool(const EncoderPool&) = delete;
  EncoderPool& operator=(const EncoderPool&) = delete;
  ~EncoderPool();

 private:
  friend class BatchEncoder;

  void offer(BatchEncoder& batch);
  /// Waits until no thread of the pool is at work on it.
  void withdraw(BatchEncoder& batch);
  void start_threads();
  void work();

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_left_;
  std::vector<BatchEncoder*> offered_;
  bool has_started_ = false;
  bool is_stopping_ = false;
  std::vector<std::jthread> threads_;
};

/// Gives a batch's records their JSON, in order, for the sink's thread. The pool only runs ahead:
/// whatever it has not reached, or another sink has not encoded, that thread encodes itself.
class BatchEncoder {
 public:
  /// The arguments must outlive it, and no record may be added to the batch meanwhile.
  BatchEncoder(EncoderPool& pool, RecordBatch& batch);
  BatchEncoder(const BatchEncoder&) = delete;
  BatchEncoder& operator=(const BatchEncoder&) = delete;
  ~BatchEncoder();

  /// The next records, enough for an efficient write. None at the end.
  std::span<const Record> next();

 private:
  friend class EncoderPool;

  /// Any thread: encodes the first run that nobody has claimed. False if there is none.
  bool work_ahead();
  std::size_t unclaimed() const;

  EncoderPool& pool_;
  RecordBatch& batch_;
  const bool is_offered_;
  std::size_t given_runs_ = 0;
  std::atomic<std::size_t> claimed_runs_{0};
  std::size_t workers_ = 0;  ///< Of the pool, and under its lock.
};

}  // namespace penstock
