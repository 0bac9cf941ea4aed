#include "pipeline/runtime/sink_runner.hpp"

#include <algorithm>
#include <iterator>

#include "pipeline/api/log.hpp"
#include "pipeline/device/thread.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 100ms;
/// A sink that is stuck on its way out holds up the next one for no longer than this.
constexpr auto kWaitForEarlier = 5s;

template <class T>
void move_to_end(std::vector<T>& from, std::vector<T>& to) {
  to.insert(to.end(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
}

}  // namespace

RecordBatch::RecordBatch(std::size_t queue_bytes) {
  records.reserve(queue_bytes / sizeof(Record));
  data.reserve(queue_bytes);
}

void RecordBatch::clear() {
  records.clear();
  data.clear();
  sources.clear();
  droppable_bytes = 0;
  waiting_frames = 0;
}

SinkRunner::SinkRunner(SinkOptions options, std::unique_ptr<Sink> sink, std::string state_dir)
    : options_(std::move(options)),
      state_dir_(std::move(state_dir)),
      wants_packets_(sink->wants_packets()),
      frames_(sink->frames_wanted()),
      sink_(std::move(sink)),
      queue_(options_.queue_bytes),
      writing_(options_.queue_bytes) {
  sink_->open(*this);
}

SinkRunner::~SinkRunner() {
  stop();
  sink_.reset();  // Its own threads may be using this host.
}

void SinkRunner::start(std::vector<std::shared_future<void>> earlier) {
  thread_ = std::jthread([this, earlier = std::move(earlier)](const std::stop_token& stop) {
    name_this_thread("sink");
    const auto deadline = std::chrono::steady_clock::now() + kWaitForEarlier;
    for (const auto& other : earlier) other.wait_until(deadline);
    run(stop);
    guarded([this] { sink_->close(); });
    ending_.set_value();
  });
}

void SinkRunner::leave() {
  leaving_ = true;
  bell_.ring();
}

bool SinkRunner::has_ended() const {
  return ended_.wait_for(0s) == std::future_status::ready;
}

void SinkRunner::remove_feeder() {
  --feeders_;
  bell_.ring();
}

void SinkRunner::request_stop() {
  thread_.request_stop();
  bell_.ring();
}

void SinkRunner::stop() {
  if (!thread_.joinable()) return;
  request_stop();
  thread_.join();
  const std::lock_guard lock(mutex_);
  queue_.clear();  // A source that has not retired must not outlive its pipeline's stages.
}

void SinkRunner::submit(RecordBatch& batch) {
  if (batch.empty()) return;
  {
    const std::lock_guard lock(mutex_);
    waiting_frames_ += batch.waiting_frames;
    set_queued_bytes(queued_bytes() + batch.bytes(), droppable_bytes() + batch.droppable_bytes);
    if (queue_.empty()) {
      std::swap(queue_, batch);
    } else {
      move_to_end(batch.records, queue_.records);
      move_to_end(batch.data, queue_.data);
      move_to_end(batch.sources, queue_.sources);
      queue_.droppable_bytes += batch.droppable_bytes;
      queue_.waiting_frames += batch.waiting_frames;
    }
  }
  batch.clear();
  bell_.ring();
}

void SinkRunner::set_queued_bytes(std::size_t bytes, std::size_t droppable) {
  droppable_bytes_.store(droppable, std::memory_order_relaxed);
  queued_bytes_.store(bytes, std::memory_order_release);
  const bool is_half_full = !options_.is_watcher && (bytes >= options_.queue_bytes / 2 ||
                                                     waiting_frames_ > frames_.size() / 2);
  if (is_half_full != holds_back()) is_half_full_ = is_half_full;
}

SinkStats SinkRunner::stats() const {
  const std::uint64_t failed = failed_;
  return {.name = options_.name,
          .written = written_.read(),
          .dropped = dropped_ + failed,
          .failed = failed,
          .up = up_ && reachable_,
          .closed = closed_};
}

template <class Action>
void SinkRunner::guarded(Action action) {
  try {
    if (begun_) action();
  } catch (const std::exception& error) {
    const auto now = std::chrono::steady_clock::now();
    if (now - logged_ < 1s) return;
    logged_ = now;
    log(LogLevel::error, "sink ", options_.name, ": ", error.what());
  }
}

void SinkRunner::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    tick();
    // Read first: a feeder submits before it lets go.
    const bool is_cut_off = leaving_ && feeders_ == 0;
    if (queued_bytes() > 0) {
      write_queue(stop);
    } else if (is_cut_off && !sink_->is_busy()) {
      return;
    } else {
      bell_.wait(kTick);
    }
  }
}

void SinkRunner::begin() {
  if (begun_) return;
  sink_->begin();
  begun_ = true;
  down_since_.reset();
  up_ = true;
}

void SinkRunner::tick() {
  const auto now = std::chrono::steady_clock::now();
  if (now - ticked_ < kTick) return;
  ticked_ = now;
  try {
    begin();
  } catch (const std::exception& error) {
    note_failure(error);
  }
  guarded([this] { sink_->tick(); });
}

void SinkRunner::write_queue(const std::stop_token& stop) {
  {
    const std::lock_guard lock(mutex_);
    std::swap(queue_, writing_);
  }
  Value::Iterator data(writing_.data.data());
  for (Record& record : writing_.records) record.data = *data++;
  write(writing_.records, stop);
  for (const auto& source : writing_.sources) {
    if (source.has_ended) guarded([&] { sink_->end_source(source.handle->info()); });
  }
  const std::size_t bytes = writing_.bytes();
  const std::size_t droppable = writing_.droppable_bytes;
  const std::size_t frames = writing_.waiting_frames;
  writing_.clear();
  const std::lock_guard lock(mutex_);
  waiting_frames_ -= frames;
  set_queued_bytes(queued_bytes() - bytes, droppable_bytes() - droppable);
}

void SinkRunner::write(std::span<const Record> records, const std::stop_token& stop) {
  while (!records.empty() && !closed_ && !stop.stop_requested()) {
    try {
      begin();
      const std::size_t count = std::min(sink_->write(records), records.size());
      if (count == 0) throw std::runtime_error("it wrote nothing");
      written_.add(count);
      records = records.subspan(count);
      if (down_since_) log(LogLevel::info, "sink ", options_.name, " works again");
      down_since_.reset();
      up_ = true;
    } catch (const SinkClosed& error) {
      log(LogLevel::error, "sink ", options_.name, " is closed: ", error.what());
      up_ = false;
      closed_ = true;
    } catch (const std::exception& error) {
      if (!note_failure(error)) break;
      std::this_thread::sleep_for(50ms);
    }
  }
  if (!records.empty()) count_failed(records.size());
}

bool SinkRunner::note_failure(const std::exception& error) {
  const auto now = std::chrono::steady_clock::now();
  if (!down_since_) {
    log(LogLevel::error, "sink ", options_.name, " is down: ", error.what());
    down_since_ = now;
    up_ = false;
  }
  return now - *down_since_ < options_.patience;
}

}  // namespace penstock
