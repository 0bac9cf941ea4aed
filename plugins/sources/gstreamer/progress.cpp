#include "plugins/sources/gstreamer/progress.hpp"

#include <algorithm>
#include <cstdlib>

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

void Progress::expect_segments() {
  has_segments_ = true;
}

void Progress::note_stamp(std::int64_t stamp_ns) {
  constexpr std::int64_t kLongestStepNs = 10 * kNsPerSecond;
  constexpr std::int64_t kLongestLeadNs = 120 * kNsPerSecond;
  if (!has_segments_) return;
  const std::scoped_lock lock(mutex_);
  const std::int64_t step_ns = stamp_ns - last_stamp_ns_.value_or(stamp_ns);
  const bool is_jump = std::abs(step_ns) > kLongestStepNs;
  if (step_ns < 0 && !is_jump) return;  // A B-frame, which adds no time.
  last_stamp_ns_ = stamp_ns;
  if (is_jump) return;
  const std::int64_t now = now_ns();
  played_out_ns_ = std::min(std::max(played_out_ns_, now) + step_ns, now + kLongestLeadNs);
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
  const std::int64_t lead_ns = std::max<std::int64_t>(played_out_ns_ - last_life_ns_, 0);
  return to_seconds(now_ns() - last_life_ns_ - lead_ns * 3 / 2);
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
