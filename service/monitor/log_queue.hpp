#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <string_view>

namespace penstock {

/// Text on its way to a descriptor that may be slow or blocked. Any thread pushes and never waits
/// for the descriptor; a thread of the queue's own writes. Lines past the bound are dropped, and
/// their count is written where they would have been.
///
/// It cannot be destroyed, because nothing can bring its thread back from a blocked write.
class LogQueue {
 public:
  /// Gives the line that reports so many dropped lines. The writing thread calls it.
  using DescribeLoss = std::string (*)(std::uint64_t lines);

  LogQueue(int descriptor, std::size_t max_bytes, DescribeLoss describe_loss);
  ~LogQueue() = delete;

  /// `text` is kept or dropped as a whole.
  void push(std::string_view text);

  /// Whether all that was pushed has left the queue.
  bool is_idle() const { return finished_ == pushed_; }

  /// Those past the bound, and those that the descriptor refused.
  std::uint64_t dropped_lines() const { return dropped_lines_; }

  /// Waits for what has been pushed so far, but for no longer than `limit`, nor once the reader has
  /// taken nothing for `patience`. It takes no lock, so a signal handler may call it.
  void flush(std::chrono::milliseconds limit, std::chrono::milliseconds patience) const;

 private:
  /// The lines of one write. A pipe takes so few bytes in one piece, so records that share the pipe
  /// do not land inside a line.
  struct Chunk {
    std::string text;
    std::uint64_t dropped_after = 0;  ///< Lines.
    std::uint64_t last_push = 0;
  };

  Chunk take();
  [[noreturn]] void write_chunks();

  const int descriptor_;
  const std::size_t max_bytes_;
  const DescribeLoss describe_loss_;

  std::mutex mutex_;  ///< Never held across a write.
  std::condition_variable has_chunks_;
  std::deque<Chunk> chunks_;
  std::size_t bytes_ = 0;

  // These two count calls of `push`.
  std::atomic<std::uint64_t> pushed_ = 0;
  std::atomic<std::uint64_t> finished_ = 0;
  std::atomic<std::uint64_t> dropped_lines_ = 0;
};

}  // namespace penstock
