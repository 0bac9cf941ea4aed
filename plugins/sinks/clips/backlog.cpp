#include "plugins/sinks/clips/backlog.hpp"

#include <algorithm>
#include <ranges>

#include "pipeline/api/clock.hpp"

namespace penstock {
namespace {

/// As deep as H.264 and H.265 may reorder.
constexpr std::size_t kRecentPackets = 16;

std::size_t bytes_of(const Packet& packet) {
  return packet.bytes.capacity() + sizeof(Packet) + sizeof(Backlog::Entry);
}

}  // namespace

void Backlog::add(const SourceInfo& source, const std::shared_ptr<const Packet>& packet) {
  const std::lock_guard lock(mutex_);
  state_.source = source.handle.lock();
  state_.arrival_ns = steady_ns();
  state_.has_ended = false;
  const bool begins_run = packet->caps != caps_;
  if (begins_run) {
    if (!packet->is_keyframe) return;
    caps_ = packet->caps;
    state_.latest_time_ns = packet->time_ns;
    recent_pts_ns_.clear();
  }
  state_.latest_time_ns = std::max(state_.latest_time_ns, packet->time_ns);
  learn_cadence(*packet);
  if (packet->is_keyframe) keyframes_.push_back(next_index_);
  entries_.push_back({packet, next_index_++, state_.arrival_ns, begins_run});
  state_.bytes += bytes_of(*packet);
  while (state_.bytes > max_bytes_) drop_oldest();
}

void Backlog::learn_cadence(const Packet& packet) {
  const auto is_later = [&](std::int64_t pts_ns) { return pts_ns > packet.pts_ns; };
  Cadence& cadence = state_.cadence;
  cadence.reorder_depth =
      std::max<std::size_t>(cadence.reorder_depth, std::ranges::count_if(recent_pts_ns_, is_later));
  recent_pts_ns_.push_back(packet.pts_ns);
  if (recent_pts_ns_.size() > kRecentPackets) recent_pts_ns_.pop_front();
  if (const auto [first, last] = std::ranges::minmax(recent_pts_ns_); last > first) {
    cadence.step_ns = (last - first) / (std::ssize(recent_pts_ns_) - 1);
  }
}

void Backlog::drop_oldest() {
  const Packet& oldest = *entries_.front().packet;
  if (oldest.is_keyframe) keyframes_.pop_front();
  state_.bytes -= bytes_of(oldest);
  entries_.pop_front();
}

void Backlog::end(const SourceInfo& source) {
  const std::lock_guard lock(mutex_);
  if (!state_.source || state_.is_of(source)) state_.has_ended = true;
}

Backlog::State Backlog::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

std::optional<Backlog::Entry> Backlog::packet_from(std::uint64_t index) const {
  const std::lock_guard lock(mutex_);
  if (entries_.empty() || index >= next_index_) return std::nullopt;
  return at(std::max(index, entries_.front().index));
}

std::optional<Backlog::Entry> Backlog::keyframe_from(std::uint64_t index) const {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::lower_bound(keyframes_, index);
  if (found == keyframes_.end()) return std::nullopt;
  return at(*found);
}

std::optional<Backlog::Entry> Backlog::keyframe_for(std::int64_t time_ns) const {
  const std::lock_guard lock(mutex_);
  std::optional<Entry> found;
  if (state_.latest_time_ns < time_ns) return found;
  for (const std::uint64_t index : std::views::reverse(keyframes_)) {
    found = at(index);
    if (found->packet->time_ns <= time_ns) break;
    // The camera was away at that time.
    const bool has_earlier = index > entries_.front().index;
    if (found->begins_run && has_earlier && at(index - 1).packet->time_ns < time_ns) break;
  }
  return found;
}

void Backlog::forget(std::int64_t time_ns, std::int64_t arrival_ns, std::uint64_t index) {
  const std::lock_guard lock(mutex_);
  std::uint64_t first_kept = 0;
  for (const std::uint64_t keyframe : keyframes_) {
    const Entry& entry = at(keyframe);
    if (entry.packet->time_ns > time_ns || entry.arrival_ns > arrival_ns || keyframe > index) break;
    first_kept = keyframe;
  }
  while (!entries_.empty() && entries_.front().index < first_kept) drop_oldest();
}

}  // namespace penstock
