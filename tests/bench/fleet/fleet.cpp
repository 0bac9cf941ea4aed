// The whole job as people run it: the real service, in a process of its own, against many cameras.
//
// The cameras send H.264 over TCP: High profile, no B-frames, and keyframes 2 s apart and out of
// phase. The window opens once all are up and the sessions have stopped growing, or 30 s after the
// first record. A record may come up to 5 s after it closes.
//
// `decode_ratio` is the rate over that of the bare decoder, `least_share` the worst normal camera's
// frames over the mean, and `lost_before` the frames lost before the window. On the CPU device it
// finds the service's best rate, and then runs `overload` with three times as many cameras.

#include <algorithm>
#include <cmath>
#include <iostream>

#include "pipeline/api/log.hpp"
#include "tests/bench/bare/decoder.hpp"
#include "tests/bench/benchmarks.hpp"
#include "tests/bench/fleet/run.hpp"
#include "tests/support/scratch_folder.hpp"

namespace penstock::bench {
namespace {

const std::vector<FleetCase> kCases{
    {.name = "full", .mode = kFullHd, .cameras = 170},
    {.name = "small", .mode = {640, 360, 10, 400}, .cameras = 1000},
    {.name = "wide", .mode = {1920, 1080, 5, 1000}, .cameras = 800},
    {.name = "overload", .mode = kFullHd, .cameras = 400, .high = 20},
    {.name = "churn", .mode = kFullHd, .cameras = 100, .visits_per_s = 10},
};

/// A clip that falls short of its bit rate would be too easy to decode.
constexpr double kLeastBitRateRatio = 0.95;

// For the CPU device.
constexpr std::size_t kOverloadFactor = 3;
constexpr int kMostSearchRuns = 4;
constexpr double kSearchWindowS = 6;
constexpr double kKeepingUpRatio = 0.99;

/// The same case, with the high cameras and the churn in proportion.
FleetCase scaled(FleetCase workload, std::size_t cameras) {
  const double factor = static_cast<double>(cameras) / static_cast<double>(workload.cameras);
  workload.cameras = cameras;
  workload.high = static_cast<std::size_t>(std::ceil(factor * static_cast<double>(workload.high)));
  workload.visits_per_s *= factor;
  return workload;
}

/// Also prints the main figures at once, since the cases together take minutes.
Outcome run_and_tell(const Context& context, const FleetCase& workload, const Clip& clip,
                     double window_s) {
  Outcome outcome = run_service(context, workload, clip, window_s);
  std::string line = "fleet " + workload.name + ':';
  for (const char* name :
       {"cameras", "all_up_s", "processed_ratio", "out_per_s", "p99_ms", "cores"}) {
    if (outcome.figures.contains(name)) line += concat(' ', name, ' ', outcome.figures[name]);
  }
  for (const std::string& problem : outcome.problems) line += "\n  " + problem;
  std::cerr << line << '\n';
  return outcome;
}

/// `best_per_s`: the most that the service gives on the CPU device, where the stages share the
/// cores with the decoders. It bisects for the most cameras that it keeps up with, which the bare
/// rate bounds.
Outcome find_best_rate(const Context& context, const Clip& clip, double bare_per_s) {
  std::size_t fits = 0;
  std::size_t too_many = static_cast<std::size_t>(bare_per_s / clip.fps) + 2;
  if (context.cameras) too_many = std::max<std::size_t>(*context.cameras / kOverloadFactor, 1) + 1;
  Outcome best{.figures = {{"best_per_s", 0}}};
  for (int run = 0; run < kMostSearchRuns && fits + 1 < too_many; ++run) {
    const std::size_t cameras = (fits + too_many) / 2;
    Outcome tried = run_and_tell(context, {concat("best-", cameras), kFullHd, cameras}, clip,
                                 std::min(kSearchWindowS, context.fleet.window_s));
    (tried.figures["processed_ratio"] >= kKeepingUpRatio ? fits : too_many) = cameras;
    best.figures["best_per_s"] = std::max(best.figures["best_per_s"], tried.figures["out_per_s"]);
    best.problems.insert(best.problems.end(), tried.problems.begin(), tried.problems.end());
  }
  return best;
}

/// The ceiling is measured first, while no service holds the decoders.
Outcome overload(const Context& context, FleetCase workload, const Clip& clip) {
  Outcome ceiling;
  double ceiling_per_s = 0;
  try {
    ceiling_per_s = ceiling.figures["bare_per_s"] = bare_frames_per_s(context, clip);
  } catch (const std::exception& error) {
    ceiling.problems.emplace_back(error.what());
  }
  if (!context.device->is_gpu()) {
    if (!ceiling.problems.empty()) return ceiling;
    ceiling = find_best_rate(context, clip, ceiling_per_s);
    ceiling.figures["bare_per_s"] = std::exchange(ceiling_per_s, ceiling.figures["best_per_s"]);
    const auto fits = static_cast<std::size_t>(std::max(std::round(ceiling_per_s / clip.fps), 1.0));
    if (!context.cameras) workload = scaled(workload, kOverloadFactor * fits);
  }

  Outcome outcome = run_and_tell(context, workload, clip, context.fleet.window_s);
  if (ceiling_per_s > 0 && outcome.figures.contains("out_per_s"))
    outcome.figures["decode_ratio"] = outcome.figures["out_per_s"] / ceiling_per_s;
  outcome.figures.merge(ceiling.figures);
  outcome.problems.insert(outcome.problems.end(), ceiling.problems.begin(), ceiling.problems.end());
  return outcome;
}

bool is_chosen(const Context& context, const std::string& name) {
  if (context.fleet.cases.empty()) return context.device->is_gpu() || name == "overload";
  return std::ranges::count(context.fleet.cases, name) > 0;
}

}  // namespace

std::vector<std::string> fleet_cases() {
  std::vector<std::string> names;
  for (const FleetCase& workload : kCases) names.push_back(workload.name);
  return names;
}

Figures fleet(const Context& given) {
  const ScratchFolder folder;
  Context context = given;
  if (context.state_dir.empty()) context.state_dir = folder.path("state");
  Figures figures;
  std::string problems;
  std::map<VideoMode, Clip> clips;
  for (const FleetCase& whole : kCases) {
    if (!is_chosen(context, whole.name)) continue;
    const FleetCase workload = context.cameras ? scaled(whole, *context.cameras) : whole;
    Clip& clip = clips[workload.mode];
    if (clip.frames.empty()) clip = traffic_clip(workload.mode, context.clips);
    Outcome outcome = workload.name == "overload"
                          ? overload(context, workload, clip)
                          : run_and_tell(context, workload, clip, context.fleet.window_s);
    if (clip.kbit_per_s() < kLeastBitRateRatio * workload.mode.kbit_per_s)
      outcome.problems.push_back(concat("the clip has only ", clip.kbit_per_s(), " kb/s"));
    for (const auto& [name, value] : outcome.figures) figures[workload.name + '.' + name] = value;
    for (const std::string& problem : outcome.problems)
      problems += concat(problems.empty() ? "" : "; ", workload.name, ": ", problem);
  }
  if (!problems.empty()) throw FailureWithFigures(problems, figures);
  return figures;
}

}  // namespace penstock::bench
