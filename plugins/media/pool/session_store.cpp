#include "plugins/media/pool/session_store.hpp"

#include <algorithm>
#include <bit>

namespace penstock::media {
namespace {

/// The driver makes one at a time. More would only keep threads from the sources that have theirs.
constexpr std::uint32_t kMaxBeingMade = 2;
/// As many as it makes well before a frame is late.
constexpr std::uint32_t kReach = 8;
constexpr std::int64_t kKeptNs = 60 * kNsPerSecond;

}  // namespace

std::optional<SessionStore::Ticket> SessionStore::lend(const SessionKind& kind, bool spares_idle) {
  auto fullest = lent_.end();
  for (auto each = lent_.begin(); kind.seating.seats > 1 && each != lent_.end(); ++each) {
    const std::uint32_t taken = std::popcount(each->taken);
    if (each->kind != kind || each->is_closed || taken == kind.seating.seats) continue;
    if (fullest == lent_.end() || std::cmp_greater(taken, std::popcount(fullest->taken))) {
      fullest = each;
    }
  }
  if (fullest != lent_.end()) {
    const std::uint32_t seat = std::countr_one(fullest->taken);
    fullest->taken |= 1U << seat;
    return Ticket{fullest, seat};
  }

  const bool has_room = lent() + idle() + spoiled_.size() < limit(steady_ns());
  auto chosen =
      spares_idle && has_room ? idle_.end() : std::ranges::find(idle_, kind, &Entry::kind);
  const bool is_new = chosen == idle_.end();
  if (is_new) {
    if (being_made_ == kMaxBeingMade || (!has_room && idle_.empty())) return std::nullopt;
    if (has_room) idle_.push_back({decoders_.make_session()});
    chosen = std::prev(idle_.end());
    ++being_made_;
  }
  chosen->kind = kind;
  chosen->taken = 1;
  chosen->is_closed = false;
  lent_.splice(lent_.end(), idle_, chosen);
  return Ticket{chosen, 0, is_new};
}

void SessionStore::give_back(Ticket ticket, bool is_spoiled, std::int64_t now_ns) {
  note_made(ticket);
  Entry& entry = *ticket.entry;
  entry.taken &= ~(1U << ticket.seat);
  entry.is_spoiled = entry.is_spoiled || is_spoiled;
  entry.is_closed = entry.is_closed || is_spoiled;
  entry.idle_since_ns = now_ns;
  if (entry.taken != 0) return;
  if (!entry.is_spoiled) return idle_.splice(idle_.begin(), lent_, ticket.entry);
  spoiled_.push_back(std::move(entry.session));
  lent_.erase(ticket.entry);
}

void SessionStore::note_refusal(std::int64_t now_ns) {
  room_ = lent() + idle() - being_made_;
  room_until_ns_ = now_ns + kKeptNs;
}

std::vector<std::unique_ptr<Session>> SessionStore::take_unused(std::int64_t now_ns) {
  auto unused = std::exchange(spoiled_, {});
  // A few at a time, since each holds the driver up.
  for (; !idle_.empty() && now_ns - idle_.back().idle_since_ns > kKeptNs && unused.size() < 2;
       idle_.pop_back()) {
    unused.push_back(std::move(idle_.back().session));
  }
  return unused;
}

std::uint32_t SessionStore::limit(std::int64_t now_ns) const {
  return now_ns < room_until_ns_ ? std::min(room_, limit_) : limit_;
}

std::uint32_t SessionStore::within_reach(std::span<const SessionKind> wanted,
                                         std::uint32_t patient_sources, std::int64_t now_ns) const {
  const auto ready = static_cast<std::uint32_t>(std::ranges::count_if(
      idle_, [&](const Entry& entry) { return std::ranges::count(wanted, entry.kind) > 0; }));
  return std::min(limit(now_ns), lent() + ready + patient_sources + kReach);
}

void SessionStore::make_room(std::uint32_t wanted, std::int64_t now_ns) {
  const auto is_open = [](const Entry& entry) { return !entry.is_closed; };
  while (std::ranges::count_if(lent_, is_open) + wanted > limit(now_ns)) {
    Entry* emptiest = nullptr;
    for (Entry& entry : lent_) {
      const int taken = std::popcount(entry.taken);
      if (entry.is_closed || std::cmp_equal(taken, entry.kind.seating.seats) ||
          (emptiest && taken >= std::popcount(emptiest->taken))) {
        continue;
      }
      // The streams of the closed ones need their seats too.
      std::int64_t free_seats = 0;
      for (const Entry& other : lent_) {
        if (other.kind != entry.kind) continue;
        free_seats += (other.is_closed ? 0 : other.kind.seating.seats);
        free_seats -= std::popcount(other.taken);
      }
      if (free_seats >= entry.kind.seating.seats) emptiest = &entry;
    }
    if (!emptiest) return;
    emptiest->is_closed = true;
  }
}

}  // namespace penstock::media
