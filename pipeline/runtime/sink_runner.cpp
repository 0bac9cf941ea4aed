#include "pipeline/runtime/sink_runner.hpp"

#include <algorithm>
#include <iterator>

#include "pipeline/api/log.hpp"
#include "pipeline/device/thread.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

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
}

SinkRunner::SinkRunner(SinkOptions options, std::unique_ptr<Sink> sink)
    : options_(std::move(options)),
      frames_(sink->frames_wanted()),
      sink_(std::move(sink)),
      queue_(options_.queue_bytes),
      writing_(options_.queue_bytes) {
  sink_->open();
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

SinkRunner::~SinkRunner() {
  stop();
}

void SinkRunner::stop() {
  if (!thread_.joinable()) return;
  thread_.request_stop();
  bell_.ring();
  thread_.join();
}

void SinkRunner::submit(RecordBatch& batch) {
  if (batch.empty()) return;
  {
    const std::lock_guard lock(mutex_);
    set_queued_bytes(queued_bytes() + batch.bytes(), droppable_bytes() + batch.droppable_bytes);
    if (queue_.empty()) {
      std::swap(queue_, batch);
    } else {
      move_to_end(batch.records, queue_.records);
      move_to_end(batch.data, queue_.data);
      move_to_end(batch.sources, queue_.sources);
      queue_.droppable_bytes += batch.droppable_bytes;
    }
  }
  batch.clear();
  bell_.ring();
}

void SinkRunner::set_queued_bytes(std::size_t bytes, std::size_t droppable) {
  droppable_bytes_.store(droppable, std::memory_order_relaxed);
  queued_bytes_.store(bytes, std::memory_order_release);
  const bool is_half_full = bytes >= options_.queue_bytes / 2;
  if (is_half_full != holds_back()) is_half_full_ = is_half_full;
}

SinkStats SinkRunner::stats() const {
  const std::uint64_t failed = failed_.read();
  return {.name = options_.name,
          .written = written_.read(),
          .dropped = dropped_ + failed,
          .failed = failed,
          .up = up_,
          .closed = closed_};
}

void SinkRunner::run(const std::stop_token& stop) {
  name_this_thread("sink");
  while (!stop.stop_requested()) {
    {
      const std::lock_guard lock(mutex_);
      std::swap(queue_, writing_);
    }
    if (writing_.empty()) {
      bell_.wait(1h);
      continue;
    }
    Value::Iterator data(writing_.data.data());
    for (Record& record : writing_.records) record.data = *data++;
    write(writing_.records, stop);
    const std::size_t bytes = writing_.bytes();
    const std::size_t droppable = writing_.droppable_bytes;
    writing_.clear();
    const std::lock_guard lock(mutex_);
    set_queued_bytes(queued_bytes() - bytes, droppable_bytes() - droppable);
  }
}

void SinkRunner::write(std::span<const Record> records, const std::stop_token& stop) {
  while (!records.empty() && !closed_ && !stop.stop_requested()) {
    try {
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
  failed_.add(records.size());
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
