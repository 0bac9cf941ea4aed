// What timestamps, gap accounting and scraping cost, where jobs are smallest and sources are most.
//
// The plain counters and histograms are on both sides. `ratio` is the worse of batched and
// unbatched.

#include "service/monitor/metrics.hpp"
#include "tests/bench/benchmarks.hpp"
#include "tests/bench/small_jobs/stages.hpp"

namespace penstock::bench {
namespace {

constexpr double kSeconds = 0.4;

/// One scrape in each trial: over thirty times as often as Prometheus usually asks.
Figures run_scraped(Solo& solo) {
  std::vector<WatchedSource> sources;
  for (auto& attachment : solo.load.attachments()) sources.push_back({std::move(attachment)});
  const std::array pipelines{&solo.load.pipeline()};
  const std::jthread scraper([&] {
    sleep_s(kSeconds / 2);
    metrics_text(solo.runtime, pipelines, sources);
  });
  return solo.load.run(kSeconds);
}

}  // namespace

Figures metrics_cost(const Context& context) {
  const Jobs jobs(context, chain_workload(), Lengths::equal, kBatchedInputs);
  Figures figures;
  for (const std::uint32_t max_batch : {1, 0}) {
    Solo with(jobs.context(), jobs.load(kBatchedSources, {.max_batch = max_batch}));
    Solo without(jobs.context(),
                 jobs.load(kBatchedSources, {.max_batch = max_batch, .timing = false}));
    auto medians = interleave(context, {{"with", [&] { return run_scraped(with); }},
                                        {"without", [&] { return without.load.run(kSeconds); }}});
    const std::string name = max_batch == 1 ? "unbatched" : "batched";
    figures[name + ".items_per_s"] = medians["with"]["items_per_s"];
    figures[name + ".ratio"] = medians["with"]["items_per_s"] / medians["without"]["items_per_s"];
  }
  figures["ratio"] = std::min(figures["unbatched.ratio"], figures["batched.ratio"]);
  return figures;
}

}  // namespace penstock::bench
