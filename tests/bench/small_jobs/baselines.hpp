#pragma once

#include <span>
#include <string>
#include <vector>

#include "tests/bench/small_jobs/worker.hpp"

namespace penstock::bench {

/// A way to keep workers supplied with jobs until a deadline. All are done when it returns.
struct Baseline {
  std::string name;
  int submitting_threads;
  bool has_one_stream;
  void (*drive)(std::span<Worker* const> workers, std::int64_t deadline_ns);
};

const std::vector<Baseline>& all_baselines();

/// Its figures are `items_per_s` and, with `stamps`, `lane_overhead`. Throws if an output is wrong.
Figures run_baseline(const Baseline& baseline, std::span<Worker* const> workers, double seconds,
                     bool stamps);

}  // namespace penstock::bench
