#include "tests/bench/archive/batch_run.hpp"

#include <iomanip>
#include <limits>
#include <utility>

#include "pipeline/api/log.hpp"
#include "tests/bench/archive/audit.hpp"
#include "tests/bench/detect/detector.hpp"
#include "tests/bench/fleet/scrape.hpp"
#include "tests/bench/fleet/service_config.hpp"
#include "tests/bench/fleet/service_log.hpp"
#include "tests/bench/fleet/service_process.hpp"
#include "tests/bench/fleet/usage.hpp"

namespace penstock::bench {
namespace {

constexpr double kPollS = 0.01;

/// Writes the model and the service's TOML file, and returns that file's path. Whatever the job
/// does not need is left to its default.
std::string configure(const Context& context, const Collection& collection, const ServiceApi& api,
                      const ScratchFolder& folder) {
  const bool on_gpu = context.device->is_gpu();
  const int side = on_gpu ? 640 : 320;
  folder.write("detector.onnx", make_detector(side, on_gpu));
  std::ostringstream text;
  text << service_table(context, api, folder) << detector_stages("archive", side, on_gpu)
       << "\n[sinks.records]\ntype = \"jsonl\"\npath = "
       << std::quoted(folder.path("records.jsonl")) << "\n\n[sources." << collection.name
       << "]\ntype = \"video\"\nuri = "
       << std::quoted(folder.path(collection.name + "/*" + collection.ending)) << '\n';
  for (const std::string& line : context.archive.source_keys) text << line << '\n';
  return folder.write("service.toml", text.str());
}

/// One run of the service, on the caller's thread. It adds to the outcome as it goes.
class BatchRun {
 public:
  BatchRun(const Context& context, const Collection& collection, const ScratchFolder& folder,
           Outcome& outcome)
      : context_(context),
        collection_(collection),
        folder_(folder),
        outcome_(outcome),
        tail_(folder.path("records.jsonl")),
        config_path_(configure(context, collection, api_, folder)),
        service_(service_program(context), config_path_, folder.path("service.log")) {}

  void measure(const Clip& clip) {
    try {
      if (wait_for_frames(1)) watch_first_half();
      wait_for_frames(std::numeric_limits<std::size_t>::max());
      outcome_.figures["whole_s"] = to_seconds(steady_ns() - start_ns_);
      service_.check_status();
    } catch (const std::exception& error) {
      outcome_.problems.emplace_back(error.what());
    }
    audit(collection_, clip, tail_.finish(), start_ns_, outcome_);
  }

 private:
  /// Returns false if the service has ended. Throws if it goes on for long with no record.
  bool wait_for_frames(std::size_t frames) {
    std::size_t seen = 0;
    for (std::int64_t seen_ns = steady_ns(); !service_.has_ended(); sleep_s(kPollS)) {
      const std::size_t before = std::exchange(seen, tail_.frames_seen());
      if (seen > before) seen_ns = steady_ns();
      if (seen >= frames) return true;
      if (steady_ns() - seen_ns > kStartLimitNs)
        throw std::runtime_error(concat("the service stands still after ", seen, " records"));
    }
    return false;
  }

  /// Notes what the service and the benchmark use. The service ends with its last file, and a short
  /// run may be over too soon to have these figures.
  void watch_first_half() {
    const std::optional<Scrape> first = scrape("before.prom");
    const Usage before(service_.pid());
    const double own_before_s = process_cpu_s();
    const std::int64_t from_ns = steady_ns();
    sleep_s(kPollS);
    if (!wait_for_frames(collection_.frames() / 2)) return;

    Figures& figures = outcome_.figures;
    figures["bench_cores"] = (process_cpu_s() - own_before_s) / to_seconds(steady_ns() - from_ns);
    figures.merge(Usage(service_.pid()).since(before));
    figures["gpu_mib"] = used_gpu_mib(context_) - idle_gpu_mib_;
    const std::optional<Scrape> second = scrape("after.prom");
    if (first && second) figures.merge(second->diagnostics_since(*first));
  }

  /// Empty if the service does not answer, as when it has just read its last file.
  std::optional<Scrape> scrape(const std::string& file) const try {
    const std::string text = api_.request("GET", "/metrics");
    folder_.write(file, text);
    return Scrape(text);
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }

  const Context& context_;
  const Collection& collection_;
  const ScratchFolder& folder_;
  Outcome& outcome_;
  RecordTail tail_;
  ServiceApi api_;
  std::string config_path_;
  double idle_gpu_mib_ = used_gpu_mib(context_);
  std::int64_t start_ns_ = steady_ns();
  ServiceProcess service_;
};

}  // namespace

Outcome run_batch(const Context& context, const Collection& collection, const Clip& clip,
                  const ScratchFolder& folder) {
  Outcome outcome{.figures = {{"files", static_cast<double>(collection.files)},
                              {"file_kib", static_cast<double>(
                                               collection.originals.front().bytes.size() >> 10)}}};
  try {
    BatchRun(context, collection, folder, outcome).measure(clip);
  } catch (const std::exception& error) {
    outcome.problems.emplace_back(error.what());
  }
  if (!context.fleet.logs.empty()) keep_logs(folder, context.fleet.logs, collection.name);
  if (!outcome.problems.empty()) print_log_end(folder.read("service.log"), collection.name);
  return outcome;
}

}  // namespace penstock::bench
