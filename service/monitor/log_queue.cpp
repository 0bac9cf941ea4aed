#include "service/monitor/log_queue.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <thread>

#include "pipeline/api/write_all.hpp"
#include "pipeline/device/thread.hpp"

namespace penstock {
namespace {

std::uint64_t count_lines(std::string_view text) {
  return std::ranges::count(text, '\n');
}

}  // namespace

LogQueue::LogQueue(int descriptor, std::size_t max_bytes, DescribeLoss describe_loss)
    : descriptor_(descriptor), max_bytes_(max_bytes), describe_loss_(describe_loss) {
  std::thread(&LogQueue::write_chunks, this).detach();
}

void LogQueue::push(std::string_view text) {
  const std::scoped_lock lock(mutex_);
  // After a drop some room must come free, or a slow reader would get a gap at every other line.
  const bool is_dropping = !chunks_.empty() && chunks_.back().dropped_after > 0;
  const bool fits = bytes_ + text.size() <= max_bytes_ - (is_dropping ? max_bytes_ / 16 : 0);
  if (chunks_.empty() ||
      (fits && (is_dropping || chunks_.back().text.size() + text.size() > PIPE_BUF))) {
    chunks_.emplace_back();
  }
  Chunk& chunk = chunks_.back();
  if (fits) {
    chunk.text += text;
    bytes_ += text.size();
  } else {
    const std::uint64_t lines = count_lines(text);
    chunk.dropped_after += lines;
    dropped_lines_ += lines;
  }
  chunk.last_push = ++pushed_;
  has_chunks_.notify_one();
}

void LogQueue::flush(std::chrono::milliseconds limit, std::chrono::milliseconds patience) const {
  using Clock = std::chrono::steady_clock;
  const std::uint64_t wanted = pushed_;
  const Clock::time_point start = Clock::now();
  Clock::time_point moved = start;
  for (std::uint64_t seen = finished_; seen < wanted;) {
    poll(nullptr, 0, 1);
    const Clock::time_point now = Clock::now();
    if (const std::uint64_t finished = finished_; finished != seen) {
      seen = finished;
      moved = now;
    }
    if (now - start >= limit || now - moved >= patience) return;
  }
}

LogQueue::Chunk LogQueue::take() {
  std::unique_lock lock(mutex_);
  has_chunks_.wait(lock, [this] { return !chunks_.empty(); });
  Chunk chunk = std::move(chunks_.front());
  chunks_.pop_front();
  bytes_ -= chunk.text.size();
  return chunk;
}

void LogQueue::write_chunks() {
  name_this_thread("log");
  // A signal handler that flushes would wait in vain if it ran on this thread.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);

  for (std::uint64_t unreported = 0;;) {
    const Chunk chunk = take();
    const std::uint64_t refused =
        count_lines(std::string_view(chunk.text).substr(write_all(descriptor_, chunk.text).bytes));
    dropped_lines_ += refused;
    unreported += refused + chunk.dropped_after;
    if (unreported > 0 && refused == 0 &&
        write_all(descriptor_, describe_loss_(unreported)).error == 0) {
      unreported = 0;
    }
    finished_ = chunk.last_push;
  }
}

}  // namespace penstock
