#include <CLI/CLI.hpp>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "service/config/keys.hpp"
#include "service/run/devices.hpp"
#include "tests/bench/benchmarks.hpp"

namespace penstock::bench {
namespace {

struct Benchmark {
  std::string name;
  Figures (*run)(const Context&);
  bool needs_gpu;
};

const std::vector<Benchmark> kBenchmarks{
    {"raw_video", raw_video, false},
    {"cameras", cameras, false},
    {"fleet", fleet, false},
    {"archive", archive, false},
    {"small_jobs", PENSTOCK_CUDA(small_jobs), true},
    {"preprocess", PENSTOCK_CUDA(preprocess), true},
    {"latency", latency, false},
    {"priority", PENSTOCK_CUDA(priority), true},
    {"metrics_cost", PENSTOCK_CUDA(metrics_cost), true},
    {"detect", detect, false},
    {"crops", crops, false},
    {"crowd", crowd, false},
    {"models", models, true},
    {"spectrum", spectrum, false},
    {"bearing", bearing, false},
    {"udp", udp, false},
    {"idle", idle, false},
};

void print(const std::string& name, const Figures& figures, double took_s) {
  std::cout << name << " (" << std::fixed << std::setprecision(0) << took_s << " s)\n";
  for (const auto& [figure, value] : figures) {
    // Three places would round a share that just misses 99.9% up to it.
    const int places = figure.ends_with("processed_ratio") ? 5 : value >= 1000 ? 0 : 3;
    std::cout << "  " << std::left << std::setw(48) << figure << std::right << std::setw(12)
              << std::setprecision(places) << value << '\n';
  }
  std::cout << std::flush;
}

/// One benchmark's failure does not cost the others' results.
int run_all(const Context& context, const std::vector<std::string>& names,
            const std::string& json_path) {
  std::ofstream json;
  if (!json_path.empty()) json.open(json_path);
  if (!json) throw std::runtime_error("cannot write " + json_path);
  std::cout << context.device->id() << ": " << context.device->model() << '\n';
  std::map<std::string, Figures> results;
  int status = 0;
  for (const Benchmark& benchmark : kBenchmarks) {
    if (!names.empty() && std::ranges::count(names, benchmark.name) == 0) continue;
    if (benchmark.needs_gpu && !context.device->is_gpu()) {
      std::cout << benchmark.name << " is skipped: it needs a GPU\n";
      continue;
    }
    const std::int64_t start_ns = steady_ns();
    try {
      const Figures figures = benchmark.run(context);
      print(benchmark.name, results[benchmark.name] = figures, to_seconds(steady_ns() - start_ns));
    } catch (const std::exception& error) {
      if (const auto* failure = dynamic_cast<const FailureWithFigures*>(&error)) {
        print(benchmark.name, results[benchmark.name] = failure->figures,
              to_seconds(steady_ns() - start_ns));
      }
      log(LogLevel::error, benchmark.name, " failed: ", error.what());
      status = 1;
    }
  }
  json << std::setw(2) << nlohmann::json{{"device", context.device->model()}, {"results", results}}
       << '\n';
  return status;
}

void add_fleet_options(CLI::App& app, FleetOptions& options) {
  app.add_option("--cases", options.cases, "For fleet: by default all, or overload on the CPU")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(fleet_cases()));
  app.add_option("--seconds", options.window_s, "For fleet: how long each case is measured")
      ->check(CLI::Range(1.0, 600.0))
      ->capture_default_str();
  app.add_option("--penstock", options.program,
                 "For fleet and archive: the program, if not beside this one")
      ->check(CLI::ExistingFile);
  app.add_option("--service", options.service_keys,
                 "For fleet and archive: a KEY=VALUE for [service], in TOML")
      ->allow_extra_args(false);
  app.add_flag("--detector", options.detects, "For fleet: the model of detect in place of motion");
  app.add_option("--logs", options.logs,
                 "For fleet and archive: a folder for each run's log and metrics");
}

void add_archive_options(CLI::App& app, ArchiveOptions& options) {
  app.add_option("--videos", options.videos,
                 "For archive: how many files of 8 s, in place of 1,000 on a GPU and 2 on the CPU")
      ->check(CLI::Range(0, 10'000));
  app.add_option("--jpegs", options.jpegs,
                 "For archive: how many, in place of 40,000 on a GPU and 200 on the CPU")
      ->check(CLI::Range(0, 500'000));
  app.add_option("--source", options.source_keys,
                 "For archive: a KEY=VALUE for its source, in TOML")
      ->allow_extra_args(false);
}

int run(int argc, char** argv) {
  Context context;
  std::vector<std::string> known;
  known.reserve(kBenchmarks.size());
  for (const Benchmark& benchmark : kBenchmarks) known.push_back(benchmark.name);
  std::vector<std::string> names;
  std::string json_path;
  std::string device = "auto";
  bool floods = false;

  CLI::App app("Measures Penstock beside its ceilings and baselines, and checks the outputs.");
  app.add_option("names", names, "The benchmarks to run; all by default")
      ->check(CLI::IsMember(known));
  app.add_option("--json", json_path, "Also write the figures to this file");
  app.add_option("--device", device, "auto, cpu, cuda or cuda:N")
      ->check([](const std::string& name) { return check_device(name); });
  app.add_option("--repeats", context.repeats, "How many repeats each median is of")
      ->check(CLI::Range(1, 100))
      ->capture_default_str();
  app.add_option("--cameras", context.cameras,
                 "For cameras: how many, in place of 160 on a GPU and 2 on the CPU. "
                 "For fleet: how many in every case")
      ->check(CLI::Range(1, 4000));
  app.add_option("--clips", context.clips, "A folder that keeps the encoded clips between runs");
  add_fleet_options(app, context.fleet);
  add_archive_options(app, context.archive);
  app.add_option("--npp", context.npp_peer,
                 "The NPP peer for preprocess, as scripts/gpu-bench builds it")
      ->check(CLI::ExistingFile);
  app.add_option("--model", context.model, "For detect: a yolov8 ONNX file in place of its own")
      ->check(CLI::ExistingFile);
  app.add_option("--models", context.models, "For models: a folder of ONNX files")
      ->check(CLI::ExistingDirectory);
  app.add_option("--precision", context.precision, "For models: that of cudnn")
      ->check(CLI::IsMember({"model", "f16"}));
  app.add_option("--scale", context.scale, "For models: that of preprocess; 1/255 by default");
  app.add_option("--mean", context.mean, "Likewise")->delimiter(',');
  app.add_option("--std", context.deviation, "Likewise")->delimiter(',');
  app.add_option("--state-dir", context.state_dir,
                 "For fleet, archive, crops and models: keeps plans between runs");
  app.add_option("--write-model", context.model_copy,
                 "For detect: also write its model to this file");
  app.add_option("--lanes", context.lanes, "For detect: the pipeline's lanes")
      ->check(CLI::Range(1, 32));
  app.add_option("--max-batch", context.max_batch, "For detect: the pipeline's max_batch")
      ->check(CLI::Range(1, 256));
  app.add_flag("--flood-on-request", floods)->group("");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  add_builtin_types(context.registry);
  context.device = Devices().open(device);
  if (!floods) return run_all(context, names, json_path);
#ifdef PENSTOCK_WITH_CUDA
  flood_on_request(context);
#endif
  return 0;
}

}  // namespace
}  // namespace penstock::bench

int main(int argc, char** argv) {
  try {
    return penstock::bench::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
