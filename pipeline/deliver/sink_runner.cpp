#include "pipeline/deliver/sink_runner.hpp"

#include <algorithm>

#include "pipeline/api/log.hpp"
#include "pipeline/device/thread.hpp"
#include "pipeline/intake/source_port.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 100ms;
constexpr auto kRetry = 50ms;
/// A sink that is stuck on its way out holds up the next one for no longer than this.
constexpr auto kWaitForEarlier = 5s;

}  // namespace

SinkRunner::SinkRunner(SinkOptions options, std::unique_ptr<Sink> sink, std::string state_dir,
                       std::shared_ptr<EncoderPool> encoders)
    : options_(std::move(options)),
      state_dir_(std::move(state_dir)),
      encoders_(std::move(encoders)),
      frames_(sink->frames_wanted()),
      sink_(std::move(sink)),
      queue_(options_.queue_bytes),
      writing_(options_.queue_bytes),
      progress_(*sink_, *this) {
  sink_->open(*this);
}

SinkRunner::~SinkRunner() {
  stop();
  sink_.reset();  // Its own threads may be using this host.
}

void SinkRunner::hold_files(bool holds) {
  const std::lock_guard lock(mutex_);
  holds_files_ = holds;
  set_queued_bytes(queued_bytes(), droppable_bytes());
}

void SinkRunner::announce(const SourceInfo& source, Value data) {
  Mailbox::Request request;
  request.data.push(data);
  const auto port = std::dynamic_pointer_cast<SourcePort>(source.handle.lock());
  if (port && port->request(std::move(request))) return;
  log(LogLevel::warn, "source ", source.name,
      ": a health record is lost, since its pipeline is gone");
}

void SinkRunner::start(std::vector<std::shared_future<void>> earlier) {
  thread_ = std::jthread([this, earlier = std::move(earlier)](const std::stop_token& stop) {
    name_this_thread("sink");
    const auto deadline = std::chrono::steady_clock::now() + kWaitForEarlier;
    for (const auto& other : earlier) other.wait_until(deadline);
    run(stop);
    // Only a stop, or a sink before it that outlasts it, leaves any.
    inherited_->take(true);
    guarded([this] { sink_->close(); });
    progress_.close();
    ending_.set_value();
  });
}

void SinkRunner::note_put_out() {
  put_out_ = true;
  give_up_holds();
}

void SinkRunner::bequeath_to(const SinkRunner& heir) {
  const std::lock_guard lock(mutex_);
  heir_ = heir.inherited_;
}

std::shared_ptr<Bequest> SinkRunner::heir() {
  const std::lock_guard lock(mutex_);
  return heir_;
}

void SinkRunner::hold(FileProgress& file) {
  file.hold();
  {
    const std::lock_guard lock(mutex_);
    holds_.insert(&file);
  }
  if (put_out_) give_up_holds();
}

void SinkRunner::release(FileProgress& file, bool is_whole) {
  std::unique_lock lock(mutex_);
  const bool is_held = !holds_.extract(&file).empty();
  lock.unlock();
  if (is_held) file.release(is_whole);
}

/// It may be stuck, and must not keep the others from reading those files again. A sink that takes
/// its place waits for it in any case.
void SinkRunner::give_up_holds() {
  const std::lock_guard lock(mutex_);
  for (FileProgress* file : std::exchange(holds_, {})) file->release(false);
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
  stopping_ = true;
  thread_.request_stop();
  bell_.ring();
}

void SinkRunner::stop() {
  if (!thread_.joinable()) return;
  request_stop();
  thread_.join();
  give_up_holds();
  const std::lock_guard lock(mutex_);
  queue_.clear();  // A source that has not retired must not outlive its pipeline's stages.
}

void SinkRunner::submit(RecordBatch& batch) {
  if (batch.empty()) return;
  {
    const std::lock_guard lock(mutex_);
    unsettled_ += batch.records.size();
    waiting_frames_ += batch.waiting_frames;
    set_queued_bytes(queued_bytes() + batch.bytes(), droppable_bytes() + batch.droppable_bytes);
    queue_.take(batch);
  }
  batch.clear();
  bell_.ring();
}

void SinkRunner::set_queued_bytes(std::size_t bytes, std::size_t droppable) {
  droppable_bytes_.store(droppable, std::memory_order_relaxed);
  queued_bytes_.store(bytes, std::memory_order_release);
  const bool is_half_full =
      !options_.is_watcher &&
      (holds_files_ || bytes >= options_.queue_bytes / 2 || waiting_frames_ > frames_.size() / 2);
  if (is_half_full != holds_back()) is_half_full_ = is_half_full;
}

SinkStats SinkRunner::stats() const {
  const bool is_over = stopping_ || has_ended();
  const std::uint64_t failed = failed_ + (is_over ? unsettled_ + inherited_->unsettled() : 0);
  return {.name = options_.name,
          .written = written_.read(),
          .dropped = dropped_ + failed,
          .failed = failed,
          .kept = kept_,
          .up = up_ && reachable_,
          .closed = closed_};
}

template <class Action>
void SinkRunner::guarded(Action action) {
  try {
    if (begun_) action();
  } catch (const std::exception& error) {
    if (error_log_.is_due()) log(LogLevel::error, "sink ", options_.name, ": ", error.what());
  }
}

void SinkRunner::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    tick();
    // Read first: a feeder submits before it lets go.
    const bool is_cut_off = leaving_ && feeders_ == 0;
    if (inherited_->unsettled() > 0) {
      write_inherited(stop);
    } else if (queued_bytes() > 0) {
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
  is_down_ = false;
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
    hold_files(false);  // It gets no `tick` in which to let go of them.
  }
  guarded([this] { sink_->tick(); });
}

void SinkRunner::write_queue(const std::stop_token& stop) {
  {
    const std::lock_guard lock(mutex_);
    std::swap(queue_, writing_);
  }
  if (sink_->wants_json() && !closed_) {
    BatchEncoder encoder(*encoders_, writing_);
    for (auto ready = encoder.next(); !ready.empty(); ready = encoder.next()) write(ready, stop);
  } else {
    write(writing_.records, stop);
  }
  for (const auto& source : writing_.sources) {
    const bool is_finished = !source.has_ended || end_source(source.handle->info(), stop);
    if (FileProgress* file = source.held_file) release(*file, progress_.end(*file, is_finished));
  }
  const std::size_t bytes = writing_.bytes();
  const std::size_t droppable = writing_.droppable_bytes;
  const std::size_t frames = writing_.waiting_frames;
  writing_.clear();
  const std::lock_guard lock(mutex_);
  waiting_frames_ -= frames;
  set_queued_bytes(queued_bytes() - bytes, droppable_bytes() - droppable);
}

bool SinkRunner::end_source(const SourceInfo& source, const std::stop_token& stop) {
  for (bool has_waited = false;; has_waited = true) {
    bool is_patient = false;
    bool waits = false;
    guarded([&] {
      try {
        sink_->end_source(source);
        if (has_waited) note_success();
      } catch (const SinkWaits& error) {
        waits = true;
        is_patient = note_failure(error);
      }
    });
    if (!is_patient || stop.stop_requested()) return !waits;
    std::this_thread::sleep_for(kRetry);
    tick();
  }
}

void SinkRunner::write_inherited(const std::stop_token& stop) {
  Bequest::Records taken = inherited_->take(false);
  Value::Iterator data(taken.data.data());
  for (Record& record : taken.records) record.data = *data++;
  unsettled_ += taken.records.size();
  inherited_->settle(taken.records.size());
  write(taken.records, stop);
}

void SinkRunner::write(std::span<const Record> records, const std::stop_token& stop) {
  std::span<const Record> stretch;
  if (options_.is_watcher) std::swap(stretch, records);
  // Once some have gone to the heir, all must, or they would be out of order.
  while (!(stretch.empty() && records.empty()) && !closed_ && !has_bequeathed_ &&
         !stop.stop_requested()) {
    try {
      begin();
      if (stretch.empty()) stretch = progress_.take_stretch(records);
      if (const std::uint64_t skipped = progress_.take_skipped()) unsettled_ -= skipped;
      if (!stretch.empty()) write_some(stretch);
    } catch (const SinkClosed& error) {
      log(LogLevel::error, "sink ", options_.name, " is closed: ", error.what());
      up_ = false;
      closed_ = true;
    } catch (const std::exception& error) {
      const bool is_patient = note_failure(error);
      has_bequeathed_ = heir() != nullptr;
      if (!is_patient || has_bequeathed_) break;
      std::this_thread::sleep_for(kRetry);
      tick();
    }
  }
  unsettled_ -= progress_.take_skipped();
  for (const std::span<const Record> left : {stretch, records})
    give_up(left, stop.stop_requested());
}

void SinkRunner::give_up(std::span<const Record> records, bool is_stopped) {
  if (records.empty()) return;
  if (is_stopped) {
    failed_ += records.size();
  } else if (!has_bequeathed_ || !heir()->add(records)) {
    for (const Record& record : records) count_drop(record);
  }
  unsettled_ -= records.size();
  if (!options_.is_watcher) progress_.note_lost(records);
}

void SinkRunner::write_some(std::span<const Record>& stretch) {
  const std::uint64_t failed_before = failed_;
  const std::size_t count = std::min(sink_->write(stretch), stretch.size());
  if (count == 0) throw std::runtime_error("it wrote nothing");
  written_.add(count);
  unsettled_ -= count;
  if (!options_.is_watcher) {
    progress_.note_written(stretch.first(count));
    // The sink does not say which of them it has lost.
    if (failed_ != failed_before) progress_.note_lost(stretch.first(count));
  }
  stretch = stretch.subspan(count);
  note_success();
}

void SinkRunner::note_success() {
  if (is_down_) log(LogLevel::info, "sink ", options_.name, " works again");
  is_down_ = false;
  up_ = true;
}

bool SinkRunner::note_failure(const std::exception& error) {
  const auto now = std::chrono::steady_clock::now();
  const bool waits = dynamic_cast<const SinkWaits*>(&error) != nullptr;
  if (!is_down_ || waits != was_waiting_) {
    log(LogLevel::error, "sink ", options_.name, " is down: ", error.what(),
        waits ? "; its records are kept, and files wait" : "");
  }
  if (!is_down_ || (waits && !put_out_)) patient_until_ = now + options_.patience;
  is_down_ = true;
  was_waiting_ = waits;
  up_ = false;
  return now < patient_until_;
}

}  // namespace penstock
