// Jobs so small that scheduling is most of their cost, against every other way to schedule them.
//
// Beside the chain there are Sobel (64 KiB each way), GEMM (one product of 128×128 matrices) and a
// stencil (1 MiB each way, eight sweeps). Each contender gets its best of 4, 8, 16 and 32 streams,
// but the synchronous one and the one replayed graph have one, and wait for each job. A lane's
// overhead grows with the number of streams, and leaves out the pauses between plain launches.
//
// `vs_set` and `unbatched_vs_set` are Penstock's rates over SET's, and `worst_vs_best_baseline` its
// worst unbatched ratio to the best loop with one submitting thread. On an H100, beside eight
// processes that each add NumPy arrays of 256 MiB, that was 0.94. Without the submitter, Sobel fell
// to 0.75 there.

#include <algorithm>
#include <list>

#include "pipeline/api/log.hpp"
#include "tests/bench/benchmarks.hpp"
#include "tests/bench/small_jobs/baselines.hpp"

namespace penstock::bench {
namespace {

constexpr std::array<std::uint32_t, 4> kStreamCounts{4, 8, 16, 32};
constexpr std::uint32_t kSources = 32;
constexpr std::size_t kInputs = std::size_t{8} * kSources;
constexpr double kTuningS = 0.02;
constexpr double kTrialS = 0.08;
constexpr double kBatchedS = 0.4;

/// A contender with one choice of streams and transport.
struct Candidate {
  Figures choice;
  std::function<Figures(double seconds)> rate;
  Trial overhead;
};

Trial at_its_best(const std::vector<Candidate>& candidates) {
  // Each is tried twice, since the first try is cold and any one may be disturbed.
  const Candidate* best = nullptr;
  double best_rate = -1;
  for (std::size_t turn = 0; turn < 2 * candidates.size(); ++turn) {
    const Candidate& candidate = candidates[turn % candidates.size()];
    const double rate = candidate.rate(kTuningS)["items_per_s"];
    if (rate > best_rate) best = &candidate;
    best_rate = std::max(best_rate, rate);
  }
  return [chosen = *best] {
    Figures figures = chosen.rate(kTrialS);
    if (chosen.overhead) figures.merge(chosen.overhead());
    figures.insert(chosen.choice.begin(), chosen.choice.end());
    return figures;
  };
}

/// One workload, made ready for Penstock with `max_batch = 1` and for every baseline.
class Contest {
 public:
  Contest(const Context& context, const Workload& workload, Lengths lengths)
      : jobs_(context, workload, lengths, kInputs) {
    const auto arena = [&](MemoryKind kind) {
      return std::make_shared<Arena>(context.device, kind, std::make_shared<Budget>());
    };
    const auto pinned = arena(MemoryKind::pinned);
    const auto memory = arena(MemoryKind::device);
    for (const Transport transport : {Transport::copy_engine, Transport::kernels}) {
      for (std::uint32_t k = 0; k < kStreamCounts.back(); ++k) {
        by_transport_[transport].push_back(
            &workers_.emplace_back(jobs_, transport, *pinned, *memory));
      }
    }
  }

  std::map<std::string, Trial> tune() {
    std::map<std::string, Trial> trials{{"penstock", tune_penstock()}};
    for (const Baseline& baseline : all_baselines())
      trials[baseline.name] = tune_baseline(baseline);
    return trials;
  }

 private:
  Trial tune_penstock() {
    std::vector<Candidate> candidates;
    for (const std::uint32_t lanes : kStreamCounts) {
      const auto solo = std::make_shared<Solo>(
          jobs_.context(), jobs_.load(kSources, {.lanes = lanes, .max_batch = 1}));
      candidates.push_back(
          {{{"streams", lanes}}, [solo](double seconds) { return solo->load.run(seconds); }});
    }
    return at_its_best(candidates);
  }

  Trial tune_baseline(const Baseline& baseline) {
    std::vector<Candidate> candidates;
    for (const auto& [transport, all] : by_transport_) {
      for (const std::uint32_t count : kStreamCounts) {
        const auto workers = std::span(all).first(baseline.has_one_stream ? 1 : count);
        candidates.push_back(
            {{{"streams", static_cast<double>(workers.size())},
              {"copy_engine", transport == Transport::copy_engine ? 1 : 0}},
             [&baseline, workers](double seconds) {
               return run_baseline(baseline, workers, seconds, false);
             },
             [&baseline, workers] { return run_baseline(baseline, workers, kTuningS, true); }});
        if (baseline.has_one_stream) break;
      }
    }
    return at_its_best(candidates);
  }

  Jobs jobs_;
  std::list<Worker> workers_;
  std::map<Transport, std::vector<Worker*>> by_transport_;
};

/// Adds a workload's figures, and returns Penstock's rate over the best with one submitting thread.
double tabulate(const std::string& workload, std::map<std::string, Figures>& medians,
                Figures& figures) {
  double best = 0;
  for (const Baseline& baseline : all_baselines()) {
    if (baseline.submitting_threads == 1)
      best = std::max(best, medians[baseline.name]["items_per_s"]);
  }
  for (const auto& [contender, own] : medians) {
    for (const char* figure : {"items_per_s", "lane_overhead", "streams", "copy_engine"}) {
      if (own.contains(figure))
        figures[concat(workload, '.', contender, '.', figure)] = own.at(figure);
    }
  }
  return figures[workload + ".vs_best_baseline"] = medians["penstock"]["items_per_s"] / best;
}

/// The first workload has the headline figures, and Penstock at its defaults beside it.
void add_headlines(const Workload& workload, std::map<std::string, Figures>& medians,
                   Figures& figures) {
  const double set_rate = medians["set"]["items_per_s"];
  Figures& batched = medians["batched"];
  figures["unbatched_vs_set"] = medians["penstock"]["items_per_s"] / set_rate;
  figures["unbatched_lane_overhead"] = medians["penstock"]["lane_overhead"];
  figures["set_lane_overhead"] = medians["set"]["lane_overhead"];
  figures["items_per_s"] = batched["items_per_s"];
  figures["batch"] = batched["batch"];
  figures["vs_set"] = batched["items_per_s"] / set_rate;
  figures["overhead"] = batched["overhead"];
  const double link_rate = medians["link"]["bytes_per_s"];
  figures["link_gb_per_s"] = link_rate / 1e9;
  figures["link_ratio"] =
      batched["items_per_s"] * static_cast<double>(workload.input_bytes()) / link_rate;
}

}  // namespace

Figures small_jobs(const Context& context) {
  Figures figures;
  std::vector<double> ratios;
  for (const Workload& workload : all_workloads()) {
    for (const Lengths lengths : {Lengths::equal, Lengths::uneven}) {
      Contest contest(context, workload, lengths);
      std::map<std::string, Trial> trials = contest.tune();
      std::map<std::string, Figures> medians;
      if (ratios.empty()) {
        const Jobs many(context, workload, lengths, kBatchedInputs);
        Solo batched(many.context(), many.load(kBatchedSources, {}));
        trials["batched"] = [&] { return batched.load.run(kBatchedS); };
        trials["link"] = link_trial(context, Ways::both);
        medians = interleave(context, trials);
        add_headlines(workload, medians, figures);
      } else {
        medians = interleave(context, trials);
      }
      ratios.push_back(
          tabulate(workload.name + (lengths == Lengths::equal ? "" : "_uneven"), medians, figures));
    }
  }
  figures["worst_vs_best_baseline"] = std::ranges::min(ratios);
  return figures;
}

}  // namespace penstock::bench
