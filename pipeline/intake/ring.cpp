#include "pipeline/intake/ring.hpp"

#include <algorithm>

#include "pipeline/api/clock.hpp"

namespace penstock {
namespace {

/// Notes pile up only if a source flaps while its items cannot move. The latest state matters most.
constexpr std::size_t kMaxNotes = 256;

}  // namespace

Ring::Ring(std::uint32_t slots, std::optional<Overflow> overflow)
    : overflow_(overflow), entries_(slots) {}

Ring::Pushed Ring::push(Item&& item, const std::shared_ptr<Binding>& binding, bool is_paused) {
  Entry evicted;  // Declared first, so that its slot is released after the lock.
  std::int64_t now_ns = steady_ns();
  std::unique_lock lock(mutex_);
  const Overflow policy = overflow();
  while ((policy == Overflow::block || holds_back_) && size_ == entries_.size() && !closed_) {
    producer_waits_ = true;
    has_room_.wait(lock);
    now_ns = steady_ns();
  }
  if (closed_) return Pushed::refused;

  item.seq = received_++;
  item.position = position_;
  position_ += item.length;
  item.arrival_ns = now_ns;
  item.pts_ns = last_pts_ns_ = std::max(item.pts_ns, last_pts_ns_);
  last_time_ns_ = item.time_ns;

  if (policy != Overflow::block && is_paused) {
    drop_queued(DropReason::paused);  // They would be stale by the time of the resume.
    count_drop(DropReason::paused);
    return Pushed::accepted;
  }
  if (size_ == entries_.size()) {
    count_drop(DropReason::overflow);
    if (policy == Overflow::drop_newest) return Pushed::accepted;
    evicted = pop();
  }
  entries_[(head_ + size_++) % entries_.size()] = {std::move(item), binding};
  if (parked_ || std::exchange(listed_, true)) return Pushed::accepted;
  listed_ns_ = now_ns;
  return Pushed::newly_listed;
}

void Ring::wait_for_room(std::int64_t until_ns) {
  const std::chrono::steady_clock::time_point until{std::chrono::nanoseconds(until_ns)};
  std::unique_lock lock(mutex_);
  while (size_ == entries_.size() && !closed_) {
    producer_waits_ = true;
    if (has_room_.wait_until(lock, until) == std::cv_status::timeout) return;
  }
}

void Ring::skip(std::uint64_t missing) {
  const std::lock_guard lock(mutex_);
  position_ += missing;
  missing_ += missing;
}

std::uint64_t Ring::next_position() const {
  const std::lock_guard lock(mutex_);
  return position_;
}

void Ring::drop(DropReason reason, std::uint64_t frames) {
  const std::lock_guard lock(mutex_);
  if (closed_) return;
  received_ += frames;
  position_ += frames;
  dropped_.at(static_cast<std::size_t>(reason)) += frames;
}

bool Ring::post(SourceState state, std::string detail, bool is_last, std::int64_t time_ns) {
  const std::lock_guard lock(mutex_);
  if (state == SourceState::ended && has_discarded()) state = SourceState::stopped;
  if (state == SourceState::stopped && live_) state = SourceState::ended;
  const bool is_news = state != state_ || detail != detail_;
  if (ended_ || (!is_news && !is_last)) return false;
  if (time_ns == 0) time_ns = live_ || received_ == 0 ? wall_ns() : last_time_ns_;
  ended_ = is_last;
  state_ = state;
  detail_ = detail;
  if (notes_.size() == kMaxNotes) notes_.pop_front();
  notes_.push_back({.state = state,
                    .detail = std::move(detail),
                    .seq = received_,
                    .position = position_,
                    .pts_ns = last_pts_ns_,
                    .time_ns = time_ns,
                    .is_news = is_news,
                    .is_last = is_last});
  has_notes_.store(true, std::memory_order_release);
  return true;
}

void Ring::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  has_room_.notify_all();
}

void Ring::discard(DropReason reason) {
  const std::lock_guard lock(mutex_);
  drop_queued(reason);
  // A file may have been read to its end, and still be stopped before that end has gone through.
  if (has_discarded() && !live_ && !notes_.empty() && notes_.back().state == SourceState::ended) {
    state_ = notes_.back().state = SourceState::stopped;
  }
  has_room_.notify_all();
}

void Ring::park() {
  const std::lock_guard lock(mutex_);
  parked_ = holds_back_ = true;
}

void Ring::stay_parked() {
  const std::lock_guard lock(mutex_);
  holds_back_ = false;
  has_room_.notify_all();
}

bool Ring::is_parked() const {
  const std::lock_guard lock(mutex_);
  return parked_;
}

bool Ring::is_at_rest() const {
  const std::lock_guard lock(mutex_);
  return !listed_ && taken_ == processed_.read() + lost_.read();
}

bool Ring::unpark() {
  const std::lock_guard lock(mutex_);
  parked_ = holds_back_ = false;
  if (size_ == 0 || std::exchange(listed_, true)) return false;
  listed_ns_ = steady_ns();
  return true;
}

Ring::Taken Ring::take(SourcePort& source, std::uint32_t share, Room& room, Job& job) {
  // A source's thread may be preempted with the lock held. That must cost the others nothing.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return {};

  Taken taken;
  while (size_ > 0 && !parked_ && taken.items < share) {
    Entry& next = entries_[head_];
    if (taken.items > 0 && next.binding != job.runs.back().binding) break;
    if (!room.claim(next.item, next.binding->rows, job.items.empty())) {
      taken.job_is_full = true;
      break;
    }
    Entry entry = pop();
    if (taken.items++ == 0) {
      job.runs.push_back({.source = &source,
                          .binding = std::move(entry.binding),
                          .ticket = taken_,
                          .first = static_cast<std::uint32_t>(job.items.size())});
    }
    job.items.push_back({.item = std::move(entry.item)});
  }
  if (taken.items > 0) job.runs.back().count = taken.items;
  taken_ += taken.items;
  likely_head_ = head_;
  taken.still_listed = listed_ = size_ > 0 && !parked_;
  // Waking a thread is a system call, so let it fill half the ring for each.
  if (producer_waits_ && size_ <= entries_.size() / 2) {
    producer_waits_ = false;
    has_room_.notify_one();
  }
  return taken;
}

Ring::Swept Ring::sweep() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return Swept::locked;
  listed_ = size_ > 0 && !parked_;
  return listed_ ? Swept::has_items : Swept::unlisted;
}

std::optional<Note> Ring::note_before(std::uint64_t seq) {
  const std::lock_guard lock(mutex_);
  return !notes_.empty() && notes_.front().seq <= seq ? pop_note() : std::nullopt;
}

std::optional<Note> Ring::due_note() {
  const std::lock_guard lock(mutex_);
  if (notes_.empty() || taken_ != processed_.read() + lost_.read()) return std::nullopt;
  if (size_ > 0 && entries_[head_].item.seq < notes_.front().seq) return std::nullopt;
  // After the last note the source may be freed, so the scheduler must have let go of it.
  if (notes_.front().is_last && listed_) return std::nullopt;
  return pop_note();
}

SourceStats Ring::stats() const {
  const std::lock_guard lock(mutex_);
  const std::uint64_t lost = lost_.read();
  SourceStats stats{
      .received = received_,
      .processed = processed_.read(),
      .dropped = dropped_,
      .missing = missing_,
      .ring_fill_ratio = static_cast<double>(size_) / static_cast<double>(entries_.size()),
      .state = state_,
      .detail = detail_.value_or(""),
      .live = live_};
  stats.dropped.at(static_cast<std::size_t>(DropReason::error)) += lost;
  stats.in_flight = size_ + taken_ - stats.processed - lost;
  return stats;
}

bool Ring::has_discarded() const {
  return dropped_.at(static_cast<std::size_t>(DropReason::shutdown)) > 0;
}

Ring::Entry Ring::pop() {
  Entry entry = std::move(entries_[head_]);
  if (++head_ == entries_.size()) head_ = 0;
  --size_;
  return entry;
}

void Ring::drop_queued(DropReason reason) {
  while (size_ > 0) {
    pop();
    count_drop(reason);
  }
}

std::optional<Note> Ring::pop_note() {
  Note note = std::move(notes_.front());
  notes_.pop_front();
  has_notes_.store(!notes_.empty(), std::memory_order_release);
  return note;
}

}  // namespace penstock
