#include "plugins/stages/track/flight_finder.hpp"

#include <utility>

#include "pipeline/api/clock.hpp"

namespace penstock {
namespace {

/// Among more loose boxes than this, some would lie on a line by chance.
constexpr std::size_t kMaxLoose = 32;
/// Boxes that overlap more are paired well enough by that.
constexpr double kMostOverlap = 0.3;
/// How far the first box may be from where the other two put it, in sizes.
constexpr double kUnevenSizes = 0.3;

}  // namespace

void FlightFinder::begin_item(std::int64_t pts_ns) {
  std::swap(first_, second_);
  std::swap(second_, now_);
  now_.pts_ns = pts_ns;
  now_.boxes.clear();
}

void FlightFinder::keep(const ObjectBox& box) {
  if (now_.boxes.size() < kMaxLoose) now_.boxes.push_back(box);
}

std::optional<FlightFinder::Flight> FlightFinder::take_flight_to(const ObjectBox& seen) {
  const double step_s = to_seconds(now_.pts_ns - second_.pts_ns);
  const double before_s = to_seconds(second_.pts_ns - first_.pts_ns);
  if (step_s <= 0 || before_s <= 0) return std::nullopt;
  auto best = std::pair(first_.boxes.end(), second_.boxes.end());
  double least = kUnevenSizes;
  for (auto second = second_.boxes.begin(); second != second_.boxes.end(); ++second) {
    if (sizes_apart(*second, seen) > kLeapSizes || likeness(*second, seen) < kLeapLikeness ||
        overlap(*second, seen) > kMostOverlap) {
      continue;
    }
    ObjectBox expected = *second;
    expected.x -= (seen.x - second->x) * before_s / step_s;
    expected.y -= (seen.y - second->y) * before_s / step_s;
    for (auto first = first_.boxes.begin(); first != first_.boxes.end(); ++first) {
      const double uneven = sizes_apart(expected, *first);
      if (uneven >= least || likeness(*first, *second) < kLeapLikeness) continue;
      least = uneven;
      best = {first, second};
    }
  }
  if (best.first == first_.boxes.end()) return std::nullopt;
  const Flight flight{*best.first, *best.second, step_s};
  first_.boxes.erase(best.first);
  second_.boxes.erase(best.second);
  return flight;
}

}  // namespace penstock
