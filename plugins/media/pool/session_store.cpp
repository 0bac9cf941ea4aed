#include "plugins/media/pool/session_store.hpp"

#include <algorithm>

namespace penstock::media {
namespace {

/// The driver makes one at a time. More would only keep threads from the sources that have theirs.
constexpr std::uint32_t kMaxBeingMade = 2;
/// As many as it makes well before a frame is late.
constexpr std::uint32_t kReach = 8;
constexpr std::int64_t kKeptNs = 60 * kNsPerSecond;

auto has_served(const Coding& coding) {
  return [&coding](const auto& idle) { return is_alike(idle.coding, coding); };
}

}  // namespace

bool SessionStore::is_full() const {
  return lent_ + idle() >= limit(steady_ns());
}

SessionStore::Lent SessionStore::lend(const Coding& coding, bool spares_idle) {
  const bool has_room = !is_full();
  auto chosen = idle_.end();
  if (!spares_idle || !has_room) chosen = std::ranges::find_if(idle_, has_served(coding));
  Lent lent{.is_new = chosen == idle_.end()};
  if (lent.is_new) {
    if (being_made_ == kMaxBeingMade || (!has_room && idle_.empty())) return {};
    if (!has_room) --chosen;
    ++being_made_;
  }
  ++lent_;
  lent.decoder = chosen == idle_.end() ? decoders_.make() : std::move(chosen->decoder);
  if (chosen != idle_.end()) idle_.erase(chosen);
  return lent;
}

bool SessionStore::has_one_for(const Coding& coding) const {
  return std::ranges::any_of(idle_, has_served(coding)) ||
         (being_made_ < kMaxBeingMade && !is_full());
}

void SessionStore::give_back(std::unique_ptr<Decoder> decoder, const Coding& coding,
                             std::int64_t now_ns) {
  --lent_;
  if (decoder) idle_.push_front({std::move(decoder), coding, now_ns});
}

void SessionStore::note_refusal(std::int64_t now_ns) {
  room_ = lent_ + idle() - being_made_;
  room_until_ns_ = now_ns + kKeptNs;
}

std::vector<std::unique_ptr<Decoder>> SessionStore::take_unused(std::int64_t now_ns) {
  std::vector<std::unique_ptr<Decoder>> unused;
  // A few at a time, since each holds the driver up.
  for (; !idle_.empty() && now_ns - idle_.back().since_ns > kKeptNs && unused.size() < 2;
       idle_.pop_back()) {
    unused.push_back(std::move(idle_.back().decoder));
  }
  return unused;
}

std::uint32_t SessionStore::limit(std::int64_t now_ns) const {
  return now_ns < room_until_ns_ ? std::min(room_, limit_) : limit_;
}

std::uint32_t SessionStore::within_reach(std::uint32_t patient_sources, std::int64_t now_ns) const {
  return std::min(limit(now_ns), lent_ + idle() + patient_sources + kReach);
}

}  // namespace penstock::media
