#include "plugins/media/pool/placement.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <tuple>

namespace penstock::media {
namespace {

/// Queues grow long as a load nears 1, so these leave room.
constexpr double kHardwareLimit = 0.9;
constexpr double kSoftwareLimit = 0.8;
/// Sessions that queue hold nothing for later, which makes more work. So this leaves more room.
constexpr double kCatchUpLimit = 0.7;
/// Catching up late is still sooner than whole groups, so once the cores are full it may go to
/// this.
constexpr double kLastCatchUpLimit = 0.9;
/// Where sessions must be shared anyway, software fills only as far as catching up needs it to.
constexpr std::array kSoftwareSteps{0.5, 0.55, 0.6, 0.65, 0.7, 0.75, kSoftwareLimit};
/// What is in force has this much more room, or a load near a limit would move it back and forth.
constexpr double kInertia = 1.08;
/// What the shares add up to. The rest goes to the frames past them, as time allows.
constexpr double kOwedLoad = 0.92;
/// For a source that catches up. It spans two frames at 10 a second.
constexpr double kLongestWaitS = 0.11;
/// A session gets its turn like any other, so those that are shared need as great a part of the
/// GPU's threads as they have of its load. This is their number if they have all of it.
constexpr double kSessionsForFullLoad = 64;
/// While sessions are still being made, more would never be used, and so none would follow.
constexpr std::size_t kMostSharedWhileGrowing = 16;

double weight_of(Rank rank) {
  return std::pow(16.0, static_cast<int>(rank));
}

bool can_catch_up(const Demand& demand) {
  return demand.frame_s > 0 && demand.group_s > 0 && demand.can_move;
}

/// The sessions go to the sources that are furthest into their groups, so each has one for the last
/// `held` of a group. Before that it begins at the keyframe, which counts double, at each visit.
double repeats_of(const Demand& demand, double held, double wait_s) {
  const double frames = std::max(demand.group_s / demand.frame_s, 1.0);
  const double at_once = std::min(1 + std::floor(wait_s / demand.frame_s), frames);
  const double head = (1 - held) * frames;
  return std::max((head / at_once * ((head + at_once) / 2 + 1) + frames - head) / (frames + 1),
                  1.0);
}

/// Places the sources of one GPU, all of which begin with a session of their own.
class GpuPlacer {
 public:
  GpuPlacer(std::span<const Demand> demands, std::span<Placement> placements,
            std::vector<std::size_t> sources, std::uint32_t sessions, std::uint32_t more_sessions)
      : demands_(demands),
        placements_(placements),
        own_(std::move(sources)),
        sessions_(sessions),
        more_sessions_(more_sessions) {
    for (const std::size_t each : own_) {
      placements_[each].way = demands_[each].is_occasional ? Way::shared : Way::own;
      load_ += demands_[each].hardware_load;
      catches_up_ = catches_up_ || demands_[each].catches_up;
    }
    const auto is_occasional = [&](std::size_t each) { return demands_[each].is_occasional; };
    has_occasional_ = std::erase_if(own_, is_occasional) > 0;
  }

  /// Returns whether that is enough. `used` is the load that software has so far.
  bool place_without_sharing(double cores, double& used) {
    if (cores > 0) move_to_software(cores, kSoftwareLimit, used);
    return !lacks_sessions();
  }

  void place_with_sharing(double cores, double& used) {
    for (const double limit : kSoftwareSteps) {
      if (cores > 0) move_to_software(cores, limit, used);
      if (!lacks_sessions()) continue;
      // Those who would lose most by sharing come first.
      std::ranges::stable_sort(own_, std::greater(), [&](std::size_t each) {
        const Demand& demand = demands_[each];
        return std::tuple(!demand.can_move, demand.rank, !can_catch_up(demand),
                          std::round(demand.group_s / 2 - 0.25), demand.way == Way::own);
      });
      if (catch_up(limit < kSoftwareLimit ? kCatchUpLimit : kLastCatchUpLimit)) return;
    }
    if (!lacks_sessions()) return;
    // Under overload, those with sessions of their own and those without would not fare alike.
    const bool all_share = load_ > 1 && own_.size() > sessions_ + more_sessions_;
    const std::size_t most_own = sessions_ - least_shared_sessions();
    share_from(all_share ? least_own(most_own, [](const Demand& each) { return each.can_move; })
                         : most_own);
  }

 private:
  bool lacks_sessions(std::size_t leaving = 0) const {
    return own_.size() - leaving + (has_occasional_ ? 1 : 0) > sessions_;
  }

  void move_to_software(double cores, double limit, double& used) {
    std::ranges::stable_sort(own_, {}, [&](std::size_t each) {
      const Demand& demand = demands_[each];
      return std::tuple(demand.rank == Rank::high, demand.pixels, demand.way != Way::software,
                        demand.way == Way::own, demand.rank);
    });
    std::size_t moved = 0;
    for (const std::size_t each : own_) {
      const Demand& demand = demands_[each];
      const double inertia = demand.way == Way::software ? kInertia : 1;
      const bool relieves = demand.hardware_load > 0 && load_ * inertia > kHardwareLimit;
      const bool stays = !demand.may_use_software || (!demand.can_move && demand.way == Way::own);
      if (stays || (!lacks_sessions(moved) && !relieves)) continue;
      // Under overload software fills as far as the GPU does, so that shares are alike on both.
      const double rest = load_ - demand.hardware_load;
      const double room = (rest > kSoftwareLimit ? rest : limit) * inertia * cores;
      const bool must_go = lacks_sessions(moved) && (!demand.can_move || demand.software_load == 0);
      if (used + demand.software_load > room && !must_go) continue;
      placements_[each].way = Way::software;
      used += demand.software_load;
      load_ = rest;
      ++moved;
    }
    std::erase_if(own_, [&](std::size_t each) { return placements_[each].way == Way::software; });
  }

  /// Each one more that is shared takes another source's own session away.
  std::size_t least_shared_sessions() const {
    double load = 0;
    for (std::size_t place = sessions_; place < own_.size(); ++place) {
      load += demands_[own_[place]].hardware_load;
    }
    const std::size_t most =
        std::min<std::size_t>(sessions_, more_sessions_ > 0 ? kMostSharedWhileGrowing : sessions_);
    std::size_t shared = 1;
    for (; shared < most &&
           static_cast<double>(shared) < kSessionsForFullLoad * load / std::max(load_, 1.0);
         ++shared) {
      const Demand& next = demands_[own_[sessions_ - shared - 1]];
      if (next.rank == Rank::high || !next.can_move) break;
      load += next.hardware_load / 2;
    }
    return shared;
  }

  /// How many are left with their own, if all share who may.
  std::size_t least_own(std::size_t own, bool (*may_share)(const Demand&)) const {
    while (own > 0 && demands_[own_[own - 1]].rank != Rank::high &&
           may_share(demands_[own_[own - 1]]))
      --own;
    return own;
  }

  /// As few as possible share, or else all who can, which spreads the sessions best. Only then do
  /// frames wait for each other.
  bool catch_up(double limit) {
    const std::size_t most = sessions_ - least_shared_sessions();
    const std::size_t least = least_own(most, can_catch_up);
    return catch_up_from(most, 0, kCatchUpLimit) || catch_up_from(least, 0, kCatchUpLimit) ||
           catch_up_from(least, kLongestWaitS, limit);
  }

  bool catch_up_from(std::size_t first, double wait_s, double limit) {
    const auto sharing = std::span(own_).subspan(first);
    const auto count = static_cast<double>(sharing.size());
    // About an eighth are in use at any time, and hold nothing for later.
    const std::size_t holding = (sessions_ - first) * 7 / 8;
    const double held = std::min(static_cast<double>(holding) / count, 1.0);
    double load = load_;
    double able = 0;
    for (const std::size_t each : sharing) {
      if (!can_catch_up(demands_[each])) continue;
      load += demands_[each].hardware_load * (repeats_of(demands_[each], held, wait_s) - 1);
      ++able;
    }
    // The others wait for whole groups whatever is done here, so more cores would serve them.
    if (able <= count / 2 || load > limit * (catches_up_ ? kInertia : 1)) return false;
    share_from(first);
    for (const std::size_t each : sharing) {
      if (!can_catch_up(demands_[each])) continue;
      placements_[each].wait_s = wait_s;
      placements_[each].repeats = repeats_of(demands_[each], held, wait_s);
    }
    return true;
  }

  void share_from(std::size_t first) {
    for (const std::size_t each : std::span(own_).subspan(first))
      placements_[each].way = Way::shared;
  }

  std::span<const Demand> demands_;
  std::span<Placement> placements_;
  std::vector<std::size_t> own_;
  std::uint32_t sessions_;
  std::uint32_t more_sessions_;
  bool has_occasional_ = false;
  bool catches_up_ = false;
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
    const auto placer = [&] {
      return GpuPlacer(demands, placements, sources, capacity.sessions.at(gpu), more);
    };
    if (double used = used_cores; placer().place_without_sharing(capacity.cores, used)) {
      used_cores = used;
    } else {
      placer().place_with_sharing(capacity.cores, used_cores);
    }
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
