// A quiet source's latency through `track` and `count`, with and without a crowded one beside it.
//
// The quiet one gives 5 objects 60 times a second. The crowded one is live, and is offered 1,000
// boxes 250 times a second. Trials of 4 s with and without it take turns, and `p99_ratio` is
// `beside_p99_us` over `alone_p99_us`, each pooled over its trials. `crowd_ms_per_item` is the time
// for which the crowded source had work, over the items that it got through. The run fails if the
// quiet source loses an item or a track, if its events differ between trials, or if the crowded one
// drops nothing.

#include <algorithm>

#include "pipeline/api/log.hpp"
#include "tests/bench/benchmarks.hpp"
#include "tests/bench/crowd/boxes.hpp"
#include "tests/bench/crowd/live_records.hpp"
#include "tests/support/stage_list.hpp"

namespace penstock::bench {
namespace {

using namespace std::chrono_literals;

constexpr const char* kPipeline = "bench";
constexpr const char* kNeighbour = "neighbour";
constexpr std::uint64_t kSeconds = 4;
constexpr std::uint64_t kNeighbourPerS = 60;
constexpr std::uint64_t kCrowdPerS = 250;
constexpr std::uint64_t kNeighbourItems = kSeconds * kNeighbourPerS;
/// The first of them are not timed, since buffers are growing and the crowd is not yet behind.
constexpr std::uint64_t kWarmUpItems = kNeighbourPerS / 2;

/// What the sink saw in one trial. It is the sink thread's until the runtime has drained.
struct Seen {
  std::vector<double> latencies_us;
  std::uint64_t right_items = 0;  ///< The neighbour's, in order and with its first tracks.
  std::uint64_t events = 0;       ///< The neighbour's.
  std::uint64_t crowd_items = 0;
  std::uint64_t crowd_tracks = 0;  ///< Summed over those items.
};

bool has_first_tracks(Value objects) {
  return objects.size() == kWalkers &&
         std::all_of(objects.begin(), objects.end(), [](Value object) {
           const std::int64_t track = object["track"].integer();
           return track >= 1 && track <= std::int64_t{kWalkers};
         });
}

class WatchingSink final : public Sink {
 public:
  explicit WatchingSink(Seen& seen) : seen_(seen) { seen.latencies_us.reserve(kNeighbourItems); }

  std::size_t write(std::span<const Record> records) override {
    for (const Record& record : records) {
      if (record.source->name == kNeighbour) {
        see_neighbour(record);
      } else if (record.stage == "track") {
        ++seen_.crowd_items;
        seen_.crowd_tracks += record.data["objects"].size();
      }
    }
    return records.size();
  }

 private:
  void see_neighbour(const Record& record) {
    if (record.stage != "track") {
      ++seen_.events;
      return;
    }
    if (record.seq >= kWarmUpItems) {
      seen_.latencies_us.push_back(static_cast<double>(wall_ns() - record.time_ns) / 1000);
    }
    if (record.seq == seen_.right_items && has_first_tracks(record.data["objects"])) {
      ++seen_.right_items;
    }
  }

  Seen& seen_;
};

/// The line and the zone's edge run down the middle, through the crowd and the walkers' way.
StageGraph counting_graph(const Context& context) {
  using List = Setting::List;
  using Table = Setting::Table;
  const auto point = [](double x, double y) { return Setting(List{x, y}); };
  const Setting line(Table{{"name", "middle"}, {"from", point(0.5, 0)}, {"to", point(0.5, 1)}});
  const Setting zone(
      Table{{"name", "right"},
            {"polygon", List{point(0.5, 0), point(1, 0), point(1, 1), point(0.5, 1)}}});
  return test::build_graph(
      context.registry, {.kind = Kind::objects},
      {{"track"}, {"count", {{"lines", List(1, line)}, {"zones", List(1, zone)}}}});
}

SourceStats stats_at_rest(const Attachment& source) {
  wait_until([&] { return source.stats().in_flight == 0; }, steady_ns() + kDrainLimitNs,
             "the pipeline did not drain");
  return source.stats();
}

/// Ends the crowded source, which began at `start_ns` and has had work ever since.
Figures finish_crowd(LiveRecords& crowd, std::int64_t start_ns) {
  crowd.join();
  crowd.source().close();
  crowd.source().discard();
  const SourceStats stats = stats_at_rest(crowd.source());
  const auto processed = static_cast<double>(stats.processed);
  const auto dropped = stats.dropped[static_cast<std::size_t>(DropReason::overflow)];
  if (dropped == 0) throw std::runtime_error("the crowded source took all that it was offered");
  return {{"crowd_ms_per_item", 1000 * to_seconds(steady_ns() - start_ns) / processed},
          {"crowd_offered", static_cast<double>(stats.received)},
          {"crowd_processed", processed},
          {"crowd_dropped", static_cast<double>(dropped)}};
}

/// Each trial has a runtime of its own, so that nothing of a crowd is left in one without it.
class Trials {
 public:
  explicit Trials(const Context& context) : context_(context) {}

  /// Adds the neighbour's latencies to `pooled_us`, and gives the crowded source's figures.
  Figures run(bool is_crowded, std::vector<double>& pooled_us) {
    Seen seen;
    Figures figures = play(is_crowded, seen);
    if (seen.right_items != kNeighbourItems) {
      throw std::runtime_error(concat("the neighbour's item ", seen.right_items, " of ",
                                      kNeighbourItems, " is missing or has wrong tracks"));
    }
    if (events_ == 0) events_ = seen.events;
    if (seen.events == 0 || seen.events != events_) {
      throw std::runtime_error(concat("the neighbour gave ", seen.events, " events, and ", events_,
                                      " in the first trial"));
    }
    if (is_crowded) {
      const auto items = static_cast<double>(seen.crowd_items);
      if (items != figures["crowd_processed"]) {
        throw std::runtime_error("not every item that the crowded source processed has a record");
      }
      figures["crowd_tracks"] = static_cast<double>(seen.crowd_tracks) / items;
    }
    pooled_us.insert(pooled_us.end(), seen.latencies_us.begin(), seen.latencies_us.end());
    return figures;
  }

 private:
  Figures play(bool is_crowded, Seen& seen) const {
    Runtime runtime({});
    runtime.add_sink({.name = kPipeline, .inputs = {{kPipeline, "track"}, {kPipeline, "count"}}},
                     std::make_unique<WatchingSink>(seen));
    Pipeline& pipeline =
        runtime.add_pipeline({.name = kPipeline}, counting_graph(context_), context_.device);
    const std::int64_t start_ns = steady_ns();
    std::optional<LiveRecords> crowd;
    if (is_crowded) crowd.emplace(pipeline, "crowd", crowd_, kCrowdPerS, kSeconds * kCrowdPerS);
    LiveRecords neighbour(pipeline, kNeighbour, walkers_, kNeighbourPerS, kNeighbourItems);
    neighbour.join();
    stats_at_rest(neighbour.source());
    Figures figures = crowd ? finish_crowd(*crowd, start_ns) : Figures();
    if (!runtime.drain(10s)) throw std::runtime_error("the sink did not drain");
    return figures;
  }

  const Context& context_;
  const std::vector<DataWriter> walkers_ = make_walkers();
  const std::vector<DataWriter> crowd_ = make_crowd();
  std::uint64_t events_ = 0;  ///< The neighbour's in the first trial. All have the same items.
};

}  // namespace

Figures crowd(const Context& context) {
  Trials trials(context);
  std::vector<double> alone_us;
  std::vector<double> beside_us;
  Figures figures =
      interleave(context, {{"alone", [&] { return trials.run(false, alone_us); }},
                           {"beside", [&] { return trials.run(true, beside_us); }}})["beside"];
  for (const auto& [name, share] : {std::pair("_p50_us", 0.5), {"_p99_us", 0.99}}) {
    figures[concat("alone", name)] = quantile(alone_us, share);
    figures[concat("beside", name)] = quantile(beside_us, share);
  }
  figures["p99_ratio"] = figures["beside_p99_us"] / figures["alone_p99_us"];
  return figures;
}

}  // namespace penstock::bench
