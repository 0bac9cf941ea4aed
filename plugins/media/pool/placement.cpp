#include "plugins/media/pool/placement.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

namespace penstock::media {
namespace {

// Queues grow long as a load nears 1, so these leave room. Each has a second value for the sources
// that have moved already, or else a load near the limit would move them back and forth.
constexpr double kHardwareLimit = 0.9;
constexpr double kHardwareLimitToReturn = 0.85;
constexpr double kSoftwareLimit = 0.8;
constexpr double kSoftwareLimitToStay = 0.88;
/// What the shares add up to. The rest goes to the frames past them, as time allows.
constexpr double kOwedLoad = 0.92;
/// Enough to keep every engine of a large GPU busy.
constexpr std::uint32_t kMaxSharedSessions = 24;

double weight_of(Rank rank) {
  return std::pow(16.0, static_cast<int>(rank));
}

/// Places the sources of one GPU, all of which begin with a session of their own.
class GpuPlacer {
 public:
  GpuPlacer(std::span<const Demand> demands, std::span<Placement> placements,
            std::vector<std::size_t> sources, std::uint32_t sessions)
      : demands_(demands), placements_(placements), own_(std::move(sources)), sessions_(sessions) {
    for (const std::size_t each : own_) {
      placements_[each].way = Way::own;
      load_ += demands_[each].hardware_load;
    }
    has_occasional_ = 0 < std::erase_if(own_, [&](std::size_t each) {
                        if (demands_[each].is_occasional) placements_[each].way = Way::shared;
                        return demands_[each].is_occasional;
                      });
  }

  /// `used` is the load that software has so far.
  void move_to_software(double cores, double& used) {
    if (cores <= 0) return;
    std::ranges::stable_sort(own_, {}, [&](std::size_t each) {
      const Demand& demand = demands_[each];
      return std::tuple(demand.rank == Rank::high, demand.pixels, demand.way != Way::software,
                        demand.way == Way::own, demand.rank);
    });
    std::size_t left = own_.size() + (has_occasional_ ? 1 : 0);
    std::erase_if(own_, [&](std::size_t each) {
      const Demand& demand = demands_[each];
      const bool is_there = demand.way == Way::software;
      const bool relieves =
          demand.hardware_load > 0 && load_ > (is_there ? kHardwareLimitToReturn : kHardwareLimit);
      const bool stays = !demand.may_use_software || (!demand.can_move && demand.way == Way::own);
      if (stays || (left <= sessions_ && !relieves)) return false;
      // Under overload software fills as far as the GPU does, so that shares are alike on both.
      const double limit = std::max(kSoftwareLimit, load_ - demand.hardware_load) *
                           (is_there ? kSoftwareLimitToStay / kSoftwareLimit : 1);
      const bool lacks_session =
          left > sessions_ && (!demand.can_move || demand.software_load == 0);
      if (used + demand.software_load > limit * cores && !lacks_session) return false;
      placements_[each].way = Way::software;
      used += demand.software_load;
      load_ -= demand.hardware_load;
      --left;
      return true;
    });
  }

  void share_sessions() {
    if (own_.size() + (has_occasional_ ? 1 : 0) <= sessions_) return;
    // Those who would lose most by sharing come first.
    std::ranges::stable_sort(own_, std::greater(), [&](std::size_t each) {
      const Demand& demand = demands_[each];
      return std::tuple(!demand.can_move, demand.rank, std::round(demand.group_s / 2 - 0.25),
                        demand.way == Way::own);
    });
    const std::size_t lacking = own_.size() - std::min<std::size_t>(own_.size(), sessions_);
    const std::size_t shared = std::clamp<std::size_t>(
        std::min<std::size_t>(sessions_ / 8, 1 + lacking / 4), 1, kMaxSharedSessions);
    for (std::size_t place = sessions_ - shared; place < own_.size(); ++place) {
      placements_[own_[place]].way = Way::shared;
    }
  }

 private:
  std::span<const Demand> demands_;
  std::span<Placement> placements_;
  std::vector<std::size_t> own_;
  std::uint32_t sessions_;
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
    GpuPlacer placer(demands, placements, sources, capacity.sessions.at(gpu));
    placer.move_to_software(capacity.cores, used_cores);
    placer.share_sessions();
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
