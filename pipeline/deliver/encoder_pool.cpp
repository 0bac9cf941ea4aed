#include "pipeline/deliver/encoder_pool.hpp"

#include <algorithm>
#include <system_error>

#include "pipeline/api/log.hpp"
#include "pipeline/device/thread.hpp"

namespace penstock {
namespace {

/// They encode more than a delivery thread can route.
constexpr unsigned kMostThreads = 8;
/// A smaller batch is encoded in about the time that a thread takes to wake.
constexpr std::size_t kLeastOfferedBytes = std::size_t{96} << 10;
constexpr std::size_t kRecordsPerWrite = 1000;

}  // namespace

EncoderPool::~EncoderPool() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  has_work_.notify_all();
  threads_.clear();
}

void EncoderPool::offer(BatchEncoder& batch) {
  {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(has_started_, true)) start_threads();
    offered_.push_back(&batch);
  }
  has_work_.notify_one();
}

void EncoderPool::withdraw(BatchEncoder& batch) {
  std::unique_lock lock(mutex_);
  std::erase(offered_, &batch);
  has_left_.wait(lock, [&] { return batch.workers_ == 0; });
}

/// One core is left for the sink's own thread.
void EncoderPool::start_threads() {
  const unsigned count = std::clamp(std::thread::hardware_concurrency(), 1U, kMostThreads + 1) - 1;
  try {
    while (threads_.size() < count) threads_.emplace_back([this] { work(); });
  } catch (const std::system_error& error) {
    log(LogLevel::warn, "only ", threads_.size(), " of ", count,
        " threads encode JSON for the sinks: ", error.what());
  }
}

void EncoderPool::work() {
  name_this_thread("encoder");
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [this] { return is_stopping_ || !offered_.empty(); });
    if (is_stopping_) return;
    BatchEncoder& batch = **std::ranges::min_element(offered_, {}, &BatchEncoder::workers_);
    // Each wakes the next while there is enough to do, so the sink pays for one wake-up.
    const bool needs_more = batch.unclaimed() > ++batch.workers_ + 1;
    lock.unlock();
    if (needs_more) has_work_.notify_one();
    while (batch.work_ahead()) {
    }
    lock.lock();
    std::erase(offered_, &batch);
    if (--batch.workers_ == 0) has_left_.notify_all();
  }
}

BatchEncoder::BatchEncoder(EncoderPool& pool, RecordBatch& batch)
    : pool_(pool),
      batch_(batch),
      is_offered_(batch.runs.size() > 1 && batch.bytes() >= kLeastOfferedBytes) {
  if (is_offered_) pool_.offer(*this);
}

BatchEncoder::~BatchEncoder() {
  if (is_offered_) pool_.withdraw(*this);
}

std::span<const Record> BatchEncoder::next() {
  if (given_runs_ == batch_.runs.size()) return {};
  const std::size_t first = batch_.runs[given_runs_].in_batch;
  std::size_t count = 0;
  for (; given_runs_ < batch_.runs.size() && count < kRecordsPerWrite; ++given_runs_) {
    const RecordBatch::Run& run = batch_.runs[given_runs_];
    const std::span<Record> records = batch_.records_of(run);
    while (!run.page->try_encode(run.in_page, records) && work_ahead()) {
    }
    run.page->give_lines(run.in_page, records);
    count += run.count;
  }
  return std::span(batch_.records).subspan(first, count);
}

bool BatchEncoder::work_ahead() {
  const std::size_t index = claimed_runs_.fetch_add(1, std::memory_order_relaxed);
  if (index >= batch_.runs.size()) return false;
  const RecordBatch::Run& run = batch_.runs[index];
  run.page->try_encode(run.in_page, batch_.records_of(run));
  return true;
}

std::size_t BatchEncoder::unclaimed() const {
  const std::size_t runs = batch_.runs.size();
  return runs - std::min(runs, claimed_runs_.load(std::memory_order_relaxed));
}

}  // namespace penstock
