#include "tests/bench/fleet/outcome.hpp"

#include <algorithm>
#include <span>

#include "pipeline/api/log.hpp"

namespace penstock::bench {
namespace {

/// After a lost frame, `track` may need a few more to find the block again.
constexpr double kLeastFoundWithLosses = 0.9;
/// Even with another camera's reference pictures, `motion` finds 97%.
constexpr double kLeastFoundRatio = 0.995;

FrameTally sum(std::span<const FrameTally> tallies) {
  FrameTally total;
  for (const FrameTally& tally : tallies) total += tally;
  return total;
}

void add_delivery(const std::string& prefix, const FrameTally& tally, Figures& figures) {
  figures[prefix + "processed_ratio"] = tally.processed() / tally.sent;
  if (tally.latencies_ms.empty()) return;
  figures[prefix + "p50_ms"] = quantile(tally.latencies_ms, 0.5);
  figures[prefix + "p99_ms"] = quantile(tally.latencies_ms, 0.99);
  figures[prefix + "max_ms"] = quantile(tally.latencies_ms, 1);
}

/// The frames of the camera that got fewest, as a share of the mean.
double least_share(std::span<const FrameTally> tallies) {
  const double mean = sum(tallies).processed() / static_cast<double>(tallies.size());
  return mean > 0 ? std::ranges::min(tallies, {}, &FrameTally::processed).processed() / mean : 0;
}

void add_by_decoding(const std::vector<FrameTally>& tallies,
                     const std::map<std::string, std::string>& decoding, Figures& figures) {
  std::map<std::string, FrameTally> by_label;
  for (std::size_t camera = 0; camera < tallies.size(); ++camera) {
    const auto found = decoding.find(source_name(camera));
    if (found == decoding.end()) continue;
    const std::string prefix = concat("decoding.", found->second, '.');
    by_label[prefix] += tallies[camera];
    ++figures[prefix + "sources"];
  }
  for (const auto& [prefix, tally] : by_label) add_delivery(prefix, tally, figures);
}

}  // namespace

void summarise(const FleetCase& workload, const Window& window,
               const std::vector<FrameTally>& tallies,
               const std::map<std::string, std::string>& decoding, Outcome& outcome) {
  Figures& figures = outcome.figures;
  const FrameTally all = sum(tallies);
  add_delivery("", all, figures);
  add_by_decoding(tallies, decoding, figures);
  if (workload.high > 0)
    add_delivery("high_", sum(std::span(tallies).first(workload.high)), figures);
  if (workload.high < tallies.size())
    figures["least_share"] = least_share(std::span(tallies).subspan(workload.high));
  figures["out_per_s"] = all.written / window.seconds();
  figures["lost_before"] = all.lost_before;
  figures["crossings"] = all.crossings;

  if (all.processed() == 0) outcome.problems.emplace_back("no frame of the window has a record");
  if (all.out_of_order > 0)
    outcome.problems.push_back(concat(all.out_of_order, " records were repeated or out of order"));
  if (all.boxes_owed > 0) figures["found_ratio"] = all.boxes_found / all.boxes_owed;
  const double least_found = all.processed() < all.sent ? kLeastFoundWithLosses : kLeastFoundRatio;
  if (all.boxes_found < least_found * all.boxes_owed) {
    outcome.problems.push_back(concat("only ", all.boxes_found, " of ", all.boxes_owed,
                                      " records have a box on the moving block"));
  }
  // A group that is cut short may end before the block has reached the line.
  if (all.crossings == 0 && all.processed() == all.sent)
    outcome.problems.emplace_back("nothing was counted at the line");
}

}  // namespace penstock::bench
