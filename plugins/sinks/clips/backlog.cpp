#include "plugins/sinks/clips/backlog.hpp"

#include <algorithm>
#include <ranges>

#include "pipeline/api/clock.hpp"

namespace penstock {
namespace {

/// As deep as H.264 and H.265 may reorder.
constexpr std::size_t kRecentPackets = 16;

std::size_t bytes_of(const Backlog::Entry& entry) {
  return sizeof entry + (entry.packet ? entry.packet->bytes.capacity() + sizeof(Packet)
                                      : entry.block->bytes.capacity() + sizeof(KeptBlock));
}

}  // namespace

void Backlog::add(const SourceInfo& source, const std::shared_ptr<const Packet>& packet,
                  std::int64_t time_ns) {
  const std::lock_guard lock(mutex_);
  note_arrival(source);
  state_.has_samples = false;
  state_.block_ns = 0;
  const bool begins_run = packet->caps != caps_;
  if (begins_run) {
    if (!packet->is_keyframe) return;
    caps_ = packet->caps;
    recent_pts_ns_.clear();
  }
  learn_cadence(*packet);
  push({.packet = packet,
        .pts_ns = packet->pts_ns,
        .time_ns = time_ns,
        .is_keyframe = packet->is_keyframe,
        .begins_run = begins_run});
}

void Backlog::add(const SourceInfo& source, const SampleBlock& block, std::int64_t time_ns) {
  auto kept = std::make_shared<const KeptBlock>(source, block);
  const std::lock_guard lock(mutex_);
  const bool begins_run = block.restarts || !state_.is_of(source);
  note_arrival(source);
  state_.has_samples = true;
  state_.block_ns =
      std::max(begins_run ? 0 : state_.block_ns, to_ns(block.length / block.format.rate_hz));
  push({.block = std::move(kept),
        .pts_ns = block.pts_ns,
        .time_ns = time_ns,
        .is_keyframe = true,
        .begins_run = begins_run});
}

void Backlog::note_arrival(const SourceInfo& source) {
  state_.source = source.handle.lock();
  state_.arrival_ns = steady_ns();
  state_.has_ended = false;
}

void Backlog::push(Entry entry) {
  entry.index = next_index_++;
  entry.arrival_ns = state_.arrival_ns;
  if (entry.begins_run || entry.time_ns > state_.latest_time_ns)
    state_.latest_time_ns = entry.time_ns;
  if (entry.is_keyframe) keyframes_.push_back(entry.index);
  state_.bytes += bytes_of(entry);
  untended_bytes_ += bytes_of(entry);
  entries_.push_back(std::move(entry));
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
  const Entry& oldest = entries_.front();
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

bool Backlog::is_flooded() const {
  const std::lock_guard lock(mutex_);
  return untended_bytes_ > max_bytes_ / 4;
}

void Backlog::note_tended() {
  const std::lock_guard lock(mutex_);
  untended_bytes_ = 0;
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
  if (state_.latest_time_ns < time_ns) return std::nullopt;
  const Entry* found = nullptr;
  for (const std::uint64_t index : std::views::reverse(keyframes_)) {
    found = &at(index);
    if (found->time_ns <= time_ns) break;
    // The camera was away at that time.
    const bool has_earlier = index > entries_.front().index;
    if (found->begins_run && has_earlier && at(index - 1).time_ns < time_ns) break;
  }
  return found ? std::optional(*found) : std::nullopt;
}

void Backlog::forget(std::int64_t time_ns, std::int64_t arrival_ns, std::uint64_t index) {
  const std::lock_guard lock(mutex_);
  std::uint64_t first_kept = 0;
  for (const std::uint64_t keyframe : keyframes_) {
    const Entry& entry = at(keyframe);
    if (entry.time_ns > time_ns || entry.arrival_ns > arrival_ns || keyframe > index) break;
    first_kept = keyframe;
  }
  while (!entries_.empty() && entries_.front().index < first_kept) drop_oldest();
}

}  // namespace penstock
