#include "plugins/sources/samples/sequencer.hpp"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "pipeline/api/clock.hpp"

namespace penstock {
namespace {

/// No network keeps a packet for so long, so after such a silence an old counter is a new stream.
constexpr double kPauseS = 1;

std::size_t fingerprint(std::span<const std::byte> payload) {
  constexpr std::size_t kBytes = 64;
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(payload.data()), std::min(payload.size(), kBytes)});
}

}  // namespace

std::int64_t Sequencer::distance(std::uint64_t from, std::uint64_t to) const {
  const unsigned unused_bits = 64 - rules_.counter_bits;
  return static_cast<std::int64_t>((to - from) << unused_bits) >> unused_bits;
}

std::int64_t Sequencer::steps(std::size_t payload_bytes) const {
  return rules_.counts_samples ? static_cast<std::int64_t>(payload_bytes / rules_.sample_bytes) : 1;
}

bool Sequencer::has_size(const Packet& packet, std::size_t payload_bytes) const {
  return rules_.counts_samples || packet.payload.size() == payload_bytes;
}

double Sequencer::samples_in(double counter_steps) const {
  const std::size_t each = rules_.counts_samples ? 1 : payload_bytes_ / rules_.sample_bytes;
  return counter_steps * static_cast<double>(each);
}

bool Sequencer::is_next(const Packet& packet) const {
  return is_steady() && distance(next_, packet.counter) == 0 && has_size(packet, payload_bytes_);
}

void Sequencer::take(const Packet& packet, std::int64_t now_ns) {
  if (!started_ || !has_size(packet, payload_bytes_)) return suspect(packet, now_ns);
  const std::int64_t leap = distance(next_, packet.counter);
  if (leap >= 0) {
    if (leap > 0 && !is_believable(leap, now_ns)) return suspect(packet, now_ns);
    dismiss_suspects();
    return admit(packet, now_ns);
  }
  const std::optional<PacketFault> fault = as_straggler(packet, now_ns);
  if (!fault || joins_suspects(packet)) return suspect(packet, now_ns);
  ++stragglers_;
  output_.count(*fault);
}

bool Sequencer::is_believable(std::int64_t leap, std::int64_t now_ns) const {
  const double silent_s = to_seconds(now_ns - admitted_ns_);
  const auto packet_steps = static_cast<double>(steps(payload_bytes_));
  const double lost_steps = static_cast<double>(known_lost_) * packet_steps;
  const double silent_steps = silent_s * rules_.rate_hz / samples_in(1);
  // A counter that may have gone all the way round cannot say how much is missing.
  const double lap = std::exp2(rules_.counter_bits);
  if (lost_steps >= lap || (silent_s > kPauseS && silent_steps >= lap)) return false;

  const std::int64_t reached = held_.empty() ? 0 : distance(next_, held_.back().counter);
  return static_cast<double>(leap - reached) <=
         kMaxLeap * packet_steps + lost_steps + 2 * silent_steps;
}

std::optional<PacketFault> Sequencer::as_straggler(const Packet& packet,
                                                   std::int64_t now_ns) const {
  const double packet_s = samples_in(static_cast<double>(steps(payload_bytes_))) / rules_.rate_hz;
  if (stragglers_ >= kWindow || to_seconds(now_ns - admitted_ns_) > kPauseS + packet_s) return {};
  if (distance(next_, packet.counter) < -std::ssize(traces_) * steps(payload_bytes_)) return {};

  // Counters are compared unwrapped, since a narrow one repeats within the traces.
  const std::uint64_t counter = next_ + distance(next_, packet.counter);
  for (const Trace& trace : traces_) {
    if (counter - trace.counter >= static_cast<std::uint64_t>(trace.steps)) continue;
    if (counter != trace.counter || fingerprint(packet.payload) != trace.fingerprint) return {};
    return PacketFault::duplicate;
  }
  const auto before_first = static_cast<std::int64_t>(first_ - counter);
  if (before_first > std::int64_t{kWindow} * steps(payload_bytes_)) return {};
  return PacketFault::late;
}

void Sequencer::admit(const Packet& packet, std::int64_t now_ns) {
  admitted_ns_ = now_ns;
  known_lost_ = stragglers_ = 0;
  const auto leap_of = [this](const Kept& kept) { return distance(next_, kept.counter); };
  const std::int64_t leap = distance(next_, packet.counter);
  const auto later = std::ranges::lower_bound(held_, leap, {}, leap_of);
  if (later != held_.end() && leap_of(*later) == leap) {
    return output_.count(PacketFault::duplicate);
  }
  if (later != held_.end()) output_.count(PacketFault::reordered);
  if (leap == 0) {
    deliver(packet);
    return release_held();
  }
  held_.insert(later, {packet.counter, {packet.payload.begin(), packet.payload.end()}, now_ns});
  // What is held must stay within the half of a narrow counter's range that counts as ahead.
  while (!held_.empty() &&
         (held_.size() > kWindow || leap_of(held_.back()) >> (rules_.counter_bits - 2) != 0)) {
    skip_to_held();
  }
}

void Sequencer::deliver(const Packet& packet) {
  payload_bytes_ = packet.payload.size();
  const std::int64_t moved = steps(payload_bytes_);
  traces_[delivered_++ % traces_.size()] = {next_, moved, fingerprint(packet.payload)};
  next_ += moved;
  output_.deliver(packet.payload);
}

void Sequencer::release_held() {
  auto kept = held_.begin();
  for (; kept != held_.end() && distance(next_, kept->counter) <= 0; ++kept) {
    if (distance(next_, kept->counter) == 0) {
      deliver(kept->packet());
    } else {
      output_.count(PacketFault::stray);  // It overlaps the one before.
    }
  }
  held_.erase(held_.begin(), kept);
}

void Sequencer::skip_to_held() {
  const std::int64_t leap = distance(next_, held_.front().counter);
  output_.skip(static_cast<std::uint64_t>(samples_in(static_cast<double>(leap))));
  next_ += leap;
  release_held();
}

bool Sequencer::is_near(const Kept& kept, const Packet& packet, std::uint64_t packets) const {
  const std::int64_t apart = distance(kept.counter, packet.counter);
  const std::int64_t reach = static_cast<std::int64_t>(packets) * steps(kept.payload.size());
  return has_size(packet, kept.payload.size()) && apart >= -reach && apart <= reach;
}

bool Sequencer::joins_suspects(const Packet& packet) const {
  return !suspects_.empty() && is_near(suspects_.back(), packet, kWindow);
}

void Sequencer::suspect(const Packet& packet, std::int64_t now_ns) {
  if (started_ && !joins_suspects(packet)) dismiss_suspects();
  const auto is_same = [&](const Kept& kept) { return is_near(kept, packet, 0); };
  if (std::ranges::any_of(suspects_, is_same)) return output_.count(PacketFault::duplicate);
  suspects_.push_back({packet.counter, {packet.payload.begin(), packet.payload.end()}, now_ns});
  if (suspects_.size() == kProof) begin_stream();
}

void Sequencer::dismiss_suspects() {
  for (const Kept& kept : suspects_) {
    const Packet packet = kept.packet();
    if (!has_size(packet, payload_bytes_)) {
      output_.count(PacketFault::wrong_size);
    } else if (distance(next_, kept.counter) < 0) {
      output_.count(as_straggler(packet, admitted_ns_).value_or(PacketFault::stray));
    } else {
      output_.count(PacketFault::stray);
    }
  }
  suspects_.clear();
}

void Sequencer::begin_stream() {
  while (!held_.empty()) skip_to_held();
  if (std::exchange(started_, true)) {
    output_.count(PacketFault::sender_restart);
    output_.restart();
  }
  // The very first packets need not agree, so the stream is that of the most.
  const std::vector<Kept> kept = std::exchange(suspects_, {});
  const Kept& typical = *std::ranges::max_element(kept, {}, [&](const Kept& one) {
    return std::ranges::count_if(
        kept, [&](const Kept& other) { return is_near(one, other.packet(), kMaxLeap); });
  });
  next_ = typical.counter;
  for (const Kept& each : kept) {
    if (is_near(typical, each.packet(), kMaxLeap) && distance(next_, each.counter) < 0) {
      next_ = each.counter;
    }
  }
  first_ = next_;
  payload_bytes_ = typical.payload.size();
  admitted_ns_ = kept.front().arrival_ns;
  known_lost_ = 0;
  traces_ = {};
  for (const Kept& each : kept) take(each.packet(), each.arrival_ns);
}

std::optional<std::int64_t> Sequencer::waiting_since_ns() const {
  const std::vector<Kept>& waiting = started_ ? held_ : suspects_;
  if (waiting.empty()) return std::nullopt;
  return std::ranges::min_element(waiting, {}, &Kept::arrival_ns)->arrival_ns;
}

void Sequencer::give_up() {
  if (!started_ && !suspects_.empty()) return begin_stream();
  const auto since_ns = waiting_since_ns();
  while (since_ns && waiting_since_ns() == since_ns) skip_to_held();
}

void Sequencer::finish() {
  if (suspects_.size() > (started_ ? 1 : 0)) begin_stream();
  dismiss_suspects();
  while (!held_.empty()) skip_to_held();
}

}  // namespace penstock
