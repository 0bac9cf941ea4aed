#include "plugins/sources/gstreamer/progress.hpp"

#include "pipeline/api/clock.hpp"

namespace penstock::gst {

std::int64_t Progress::own_time_ns() const {
  const std::scoped_lock lock(mutex_);
  return now_ns();
}

void Progress::start() {
  const std::scoped_lock lock(mutex_);
  last_life_ns_ = now_ns();
}

void Progress::note_data() {
  has_data_ = true;
  const std::scoped_lock lock(mutex_);
  if (!is_decoding_) note_life();
}

void Progress::note_packet() {
  const std::scoped_lock lock(mutex_);
  is_decoding_ = true;
  note_life();
}

void Progress::excuse_opening() {
  const std::scoped_lock lock(mutex_);
  excused_until_ns_ = now_ns() + 60 * kNsPerSecond;
}

void Progress::begin_consuming() {
  has_consumed_ = true;
  const std::scoped_lock lock(mutex_);
  consuming_since_ns_ = steady_ns();
}

void Progress::end_consuming() {
  const std::scoped_lock lock(mutex_);
  last_life_ns_ = now_ns();
  consumed_ns_ = steady_ns() - last_life_ns_;
  consuming_since_ns_.reset();
  fruitless_since_ns_.reset();
}

double Progress::silent_s() const {
  const std::scoped_lock lock(mutex_);
  if (!has_consumed_ && now_ns() < excused_until_ns_) return 0;
  return to_seconds(now_ns() - last_life_ns_);
}

double Progress::fruitless_s() const {
  const std::scoped_lock lock(mutex_);
  return to_seconds(last_life_ns_ - fruitless_since_ns_.value_or(last_life_ns_));
}

std::int64_t Progress::now_ns() const {
  return consuming_since_ns_.value_or(steady_ns()) - consumed_ns_;
}

void Progress::note_life() {
  last_life_ns_ = now_ns();
  if (!fruitless_since_ns_) fruitless_since_ns_ = last_life_ns_;
}

}  // namespace penstock::gst
