#include "plugins/media/pool/placement.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <tuple>

namespace penstock::media {
namespace {

/// Queues grow long as a load nears 1, so these leave room.
constexpr double kHardwareLimit = 0.9;
constexpr double kSoftwareLimit = 0.8;
/// What is in force has this much more room, or a load near a limit would move it back and forth.
constexpr double kInertia = 1.08;
/// What the shares add up to. The rest goes to the frames past them, as time allows.
constexpr double kOwedLoad = 0.92;
/// From so many sources on, they sit together, since the driver makes sessions slowly.
constexpr std::size_t kCrowd = 32;
/// A session is tied to one engine of the GPU. With more than one 1080p30 in each, a GPU that is
/// nearly full has engines that are over full.
constexpr double kSessionPixelsPerS = 70e6;
/// A session gets its turn like any other, so those that are shared need as great a part of the
/// GPU's threads as they have of its load. This is their number if they have all of it.
constexpr double kSessionsForFullLoad = 64;
/// While sessions are still being made, more would never be used, and so none would follow.
constexpr std::size_t kMostSharedWhileGrowing = 16;

double weight_of(Rank rank) {
  return std::pow(16.0, static_cast<int>(rank));
}

/// A rate that is measured wavers, so what is in force stays unless it is far off.
std::uint32_t seats_for(const Demand& demand) {
  if (demand.rank == Rank::high || demand.frame_s <= 0) return 1;
  const double fitting = kSessionPixelsPerS * demand.frame_s / std::max(demand.pixels, 1.0);
  const double most = demand.most_seats;
  const double now = demand.seats;
  if (now > 1 && now <= std::min(most, 1.25 * fitting) &&
      std::min(most, fitting / 1.25) < 2 * now) {
    return demand.seats;
  }
  if (fitting >= most) return demand.most_seats;
  return std::bit_floor(static_cast<std::uint32_t>(std::max(fitting, 1.0)));
}

/// Counts the sessions that a set of sources take.
class SessionTally {
 public:
  void add(const Demand& demand, std::uint32_t seats) {
    if (count_of(demand, seats)++ % seats == 0) ++sessions_;
  }
  void remove(const Demand& demand, std::uint32_t seats) {
    if (--count_of(demand, seats) % seats == 0) --sessions_;
  }
  std::size_t sessions() const { return sessions_; }

 private:
  std::size_t& count_of(const Demand& demand, std::uint32_t seats) {
    return counts_[{demand.kind, demand.pictures, seats}];
  }

  std::map<std::tuple<decltype(Demand::kind), std::uint32_t, std::uint32_t>, std::size_t> counts_;
  std::size_t sessions_ = 0;
};

/// Places the sources of one GPU, all of which begin with a session or a seat of their own.
class GpuPlacer {
 public:
  GpuPlacer(std::span<const Demand> demands, std::span<Placement> placements,
            std::vector<std::size_t> sources, std::uint32_t sessions, std::uint32_t more_sessions)
      : demands_(demands),
        placements_(placements),
        own_(std::move(sources)),
        sessions_(sessions),
        more_sessions_(more_sessions) {
    const auto is_occasional = [&](std::size_t each) { return demands_[each].is_occasional; };
    for (const std::size_t each : own_) {
      placements_[each].way = is_occasional(each) ? Way::shared : Way::own;
      load_ += demands_[each].hardware_load;
    }
    has_occasional_ = std::erase_if(own_, is_occasional) > 0;

    const bool is_short = own_.size() > sessions + more_sessions;
    for (const std::size_t each : own_) {
      const Demand& demand = demands_[each];
      const bool is_joining_crowd = own_.size() >= kCrowd && demand.way != Way::own;
      if (is_short || is_joining_crowd || demand.seats > 1) {
        placements_[each].seats = seats_for(demand);
      }
      tally_.add(demand, placements_[each].seats);
    }
  }

  /// `used` is the load that software has so far.
  void place(double cores, double& used) {
    if (cores > 0) move_to_software(cores, used);
    if (!lacks_sessions()) return;
    // Those who would lose most by sharing come first.
    std::ranges::stable_sort(own_, std::greater(), [&](std::size_t each) {
      const Demand& demand = demands_[each];
      return std::tuple(!demand.can_move, demand.rank, std::round(demand.group_s / 2 - 0.25),
                        demand.way == Way::own);
    });
    // Under overload, those with sessions of their own and those without would not fare alike.
    const bool all_share = load_ > 1 && tally_.sessions() > sessions_ + more_sessions_;
    // Each session more that is shared takes another's own away.
    const std::size_t most_shared =
        std::min<std::size_t>(sessions_, more_sessions_ > 0 ? kMostSharedWhileGrowing : sessions_);
    double shared_load = 0;
    while (!own_.empty()) {
      const Demand& last = demands_[own_.back()];
      const double wanted = kSessionsForFullLoad * shared_load / std::max(load_, 1.0);
      const bool must_share = tally_.sessions() >= sessions_;
      const std::size_t shared = must_share ? 0 : sessions_ - tally_.sessions();
      const bool has_enough = shared >= most_shared || static_cast<double>(shared) >= wanted;
      const bool may_share = last.rank != Rank::high && last.can_move;
      if (!must_share && (!may_share || (has_enough && !all_share))) break;
      shared_load += last.hardware_load;
      leave(own_.back(), Way::shared);
      own_.pop_back();
    }
  }

 private:
  bool lacks_sessions() const { return tally_.sessions() + (has_occasional_ ? 1 : 0) > sessions_; }

  void leave(std::size_t source, Way way) {
    tally_.remove(demands_[source], placements_[source].seats);
    placements_[source] = {way};
  }

  void move_to_software(double cores, double& used) {
    std::ranges::stable_sort(own_, {}, [&](std::size_t each) {
      const Demand& demand = demands_[each];
      return std::tuple(demand.rank == Rank::high, demand.pixels, demand.way != Way::software,
                        demand.way == Way::own, placements_[each].seats, demand.rank);
    });
    for (const std::size_t each : own_) {
      const Demand& demand = demands_[each];
      const double inertia = demand.way == Way::software ? kInertia : 1;
      const bool relieves = demand.hardware_load > 0 && load_ * inertia > kHardwareLimit;
      const bool stays = !demand.may_use_software || (!demand.can_move && demand.way == Way::own);
      if (stays || (!lacks_sessions() && !relieves)) continue;
      // Under overload software fills as far as the GPU does, so that shares are alike on both.
      const double rest = load_ - demand.hardware_load;
      const double room = std::max(rest, kSoftwareLimit) * inertia * cores;
      const bool must_go = lacks_sessions() && (!demand.can_move || demand.software_load == 0);
      if (used + demand.software_load > room && !must_go) continue;
      leave(each, Way::software);
      used += demand.software_load;
      load_ = rest;
    }
    std::erase_if(own_, [&](std::size_t each) { return placements_[each].way == Way::software; });
  }

  std::span<const Demand> demands_;
  std::span<Placement> placements_;
  std::vector<std::size_t> own_;
  SessionTally tally_;  ///< Of `own_`.
  std::uint32_t sessions_;
  std::uint32_t more_sessions_;
  bool has_occasional_ = false;
  double load_ = 0;
};

void set_shares(std::span<const Demand> demands, std::span<Placement> placements,
                std::span<const std::size_t> sources, double Demand::* load, double capacity) {
  std::vector<Load> loads;
  loads.reserve(sources.size());
  for (const std::size_t each : sources) loads.push_back({demands[each].*load, demands[each].rank});
  const std::vector<double> shares = fair_shares(loads, capacity);
  for (std::size_t k = 0; k < sources.size(); ++k) placements[sources[k]].share = shares[k];
}

}  // namespace

std::vector<double> fair_shares(std::span<const Load> loads, double capacity) {
  std::vector<double> shares(loads.size(), 1.0);
  double asked = 0;
  double weights = 0;
  for (const Load& load : loads) {
    asked += load.amount;
    weights += weight_of(load.rank);
  }
  if (asked <= capacity) return shares;

  std::vector<std::size_t> order(loads.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t each) {
    return loads[each].amount / weight_of(loads[each].rank);
  });
  double left = kOwedLoad * capacity;
  for (const std::size_t each : order) {
    const double weight = weight_of(loads[each].rank);
    const double given = std::min(loads[each].amount, left * weight / weights);
    if (loads[each].amount > 0) shares[each] = given / loads[each].amount;
    left -= given;
    weights -= weight;
  }
  return shares;
}

std::vector<Placement> place(std::span<const Demand> demands, const Capacity& capacity) {
  std::vector<Placement> placements(demands.size());
  std::map<int, std::vector<std::size_t>> by_gpu;
  double used_cores = 0;
  for (std::size_t each = 0; each < demands.size(); ++each) {
    const Demand& demand = demands[each];
    const bool has_gpu = demand.gpu && capacity.sessions.at(*demand.gpu) > 0;
    const bool has_software = demand.may_use_software && capacity.cores > 0;
    if (has_software && (!has_gpu || (!demand.can_move && demand.way == Way::software))) {
      placements[each].way = Way::software;
      used_cores += demand.software_load;
    } else if (has_gpu) {
      by_gpu[*demand.gpu].push_back(each);
    }
  }

  for (auto& [gpu, sources] : by_gpu) {
    const std::uint32_t more =
        capacity.more_sessions.contains(gpu) ? capacity.more_sessions.at(gpu) : 0;
    GpuPlacer(demands, placements, sources, capacity.sessions.at(gpu), more)
        .place(capacity.cores, used_cores);
    std::erase_if(sources, [&](std::size_t each) { return placements[each].way == Way::software; });
    set_shares(demands, placements, sources, &Demand::hardware_load, 1);
  }
  std::vector<std::size_t> in_software;
  for (std::size_t each = 0; each < demands.size(); ++each) {
    if (placements[each].way == Way::software) in_software.push_back(each);
  }
  set_shares(demands, placements, in_software, &Demand::software_load, capacity.cores);
  return placements;
}

}  // namespace penstock::media
