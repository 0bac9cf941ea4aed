#include "tests/bench/fleet/run.hpp"

#include <algorithm>

#include "pipeline/api/log.hpp"
#include "tests/bench/detect/detector.hpp"
#include "tests/bench/fleet/scrape.hpp"
#include "tests/bench/fleet/service_log.hpp"
#include "tests/bench/fleet/service_process.hpp"
#include "tests/bench/fleet/usage.hpp"
#include "tests/bench/fleet/visitors.hpp"
#include "tests/support/scratch_folder.hpp"

namespace penstock::bench {
namespace {

/// A first start with the detector chooses its plans. The limits below count from the first record.
constexpr double kFirstRecordLimitS = 90;
/// After this the run has failed, but it is still measured, to show why.
constexpr double kAllUpLimitS = 45;
constexpr double kSettledLimitS = 30;
/// Sessions that grow by no more in a keyframe interval count as steady.
constexpr double kSteadySessions = 4;
// A short window gets less of these two.
constexpr double kSettleS = 6;
constexpr double kLateRecordsS = 5;
/// The share of its rate that churn must reach.
constexpr double kLeastVisitRatio = 0.9;

/// One run of the service, on the caller's thread. It adds to the outcome as it goes.
class Run {
 public:
  Run(const Context& context, const FleetCase& workload, const Clip& clip,
      const ScratchFolder& folder, Outcome& outcome)
      : context_(context),
        workload_(workload),
        clip_(clip),
        folder_(folder),
        outcome_(outcome),
        cameras_(clip, workload.cameras + Visitors::cameras_for(workload.visits_per_s),
                 RtspCameras::Start::running),
        tail_(folder.path("records.jsonl")),
        service_(
            service_program(context),
            folder.write("service.toml", configuration(context, workload, cameras_, api_, folder)),
            folder.path("service.log")) {}

  void measure(double window_s) {
    wait_until_up();
    if (workload_.visits_per_s > 0)
      visitors_.emplace(api_, cameras_, workload_.cameras, workload_.visits_per_s);
    settle(std::min(kSettleS, window_s));

    const std::optional<Scrape> before = scrape("before.prom");
    const Window window = watch(window_s);
    const std::optional<Scrape> after = scrape("after.prom");
    if (before && after) outcome_.figures.merge(after->diagnostics_since(*before));

    attempt([&] { service_.let_run(std::min(kLateRecordsS, kKeyframeIntervalS + window_s)); });
    const std::set<std::string> visited = visitors_ ? visitors_->finish() : std::set<std::string>();
    const std::int64_t stop_ns = steady_ns();
    attempt([&] { service_.stop(); });
    outcome_.figures["stop_s"] = to_seconds(steady_ns() - stop_ns);
    count_records(window, visited, after ? after->decoding() : Labels());
  }

 private:
  using Labels = std::map<std::string, std::string>;

  /// For a step whose failure need not cost the other figures.
  void attempt(const std::function<void()>& step) {
    try {
      step();
    } catch (const std::exception& error) {
      outcome_.problems.emplace_back(error.what());
    }
  }

  double waited_s() const { return to_seconds(steady_ns() - start_ns_); }

  void wait_until_up() {
    while (tail_.sources_seen() == 0 && waited_s() < kFirstRecordLimitS) service_.let_run(0.02);
    first_record_s_ = outcome_.figures["first_record_s"] = waited_s();
    while (tail_.sources_seen() < workload_.cameras && waited_s() < first_record_s_ + kAllUpLimitS)
      service_.let_run(0.02);
    if (const std::size_t seen = tail_.sources_seen(); seen < workload_.cameras) {
      outcome_.problems.push_back(concat("only ", seen, " of ", workload_.cameras,
                                         " cameras had a record after ", waited_s(), " s"));
    } else {
      outcome_.figures["all_up_s"] = waited_s();
    }
  }

  /// The driver makes only 15 to 30 sessions a second, so the window waits until they stop growing.
  void settle(double least_s) {
    const auto sessions = [this] {
      return Scrape(api_.request("GET", "/metrics")).total("decoder_sessions");
    };
    service_.let_run(least_s);
    for (double before = 0, now = sessions();
         now > before + kSteadySessions && waited_s() < first_record_s_ + kSettledLimitS;
         before = std::exchange(now, sessions())) {
      service_.let_run(kKeyframeIntervalS);
    }
    outcome_.figures["window_from_s"] = waited_s();
  }

  std::optional<Scrape> scrape(const std::string& file) {
    std::optional<Scrape> result;
    attempt([&] {
      const std::string text = api_.request("GET", "/metrics");
      folder_.write(file, text);
      const std::vector<std::string> wrong = result.emplace(text).unbalanced_sources();
      if (wrong.empty()) return;
      throw std::runtime_error(concat("received is not processed + dropped + in flight for ",
                                      wrong.size(), " sources, such as ", wrong.front()));
    });
    return result;
  }

  /// Lets the window pass, and notes what the service and the benchmark used in it.
  Window watch(double seconds) {
    const Usage before(service_.pid());
    const Visitors::Counts visits_before = visitors_ ? visitors_->counts() : Visitors::Counts();
    const double own_before_s = process_cpu_s();
    cameras_.take_worst_delay_ns();
    const std::int64_t from_ns = steady_ns();
    service_.let_run(seconds);

    Figures& figures = outcome_.figures;
    figures["bench_cores"] = (process_cpu_s() - own_before_s) / seconds;
    figures["bench_send_delay_max_ms"] = 1000 * to_seconds(cameras_.take_worst_delay_ns());
    if (visitors_) count_visits(visits_before, seconds);
    figures.merge(Usage(service_.pid()).since(before));
    figures["threads_per_camera"] = figures["threads"] / static_cast<double>(workload_.cameras);
    figures["gpu_mib"] = used_gpu_mib(context_) - idle_gpu_mib_;
    return {from_ns, from_ns + to_ns(seconds)};
  }

  void count_visits(const Visitors::Counts& before, double seconds) {
    const Visitors::Counts now = visitors_->counts();
    const double connected = now.connected - before.connected;
    outcome_.figures["connects_per_s"] = connected / seconds;
    outcome_.figures["leaves_per_s"] = (now.left - before.left) / seconds;
    if (now.refused > 0)
      outcome_.problems.push_back(concat(now.refused, " changes failed; ", now.last_refusal));
    if (connected + 1 < kLeastVisitRatio * workload_.visits_per_s * seconds)
      outcome_.problems.emplace_back("the service took new cameras more slowly than they came");
  }

  void count_records(const Window& window, const std::set<std::string>& visited,
                     const Labels& decoding) {
    std::map<std::string, SourceRecords> records = tail_.finish();
    std::vector<FrameTally> tallies;
    int reconnects = 0;
    for (std::size_t camera = 0; camera < workload_.cameras; ++camera) {
      tallies.push_back(tally(clip_, cameras_, camera, records[source_name(camera)], window));
      reconnects += std::max(cameras_.plays(camera) - 1, 0);
    }
    outcome_.figures["reconnects"] = reconnects;
    summarise(workload_, window, tallies, decoding, outcome_);
    if (visited.empty()) return;
    const auto decoded = std::ranges::count_if(
        visited, [&](const std::string& name) { return !records[name].stretches.empty(); });
    outcome_.figures["visitors_decoded_ratio"] =
        static_cast<double>(decoded) / static_cast<double>(visited.size());
  }

  const Context& context_;
  const FleetCase& workload_;
  const Clip& clip_;
  const ScratchFolder& folder_;
  Outcome& outcome_;
  RtspCameras cameras_;
  RecordTail tail_;
  ServiceApi api_;
  double idle_gpu_mib_ = used_gpu_mib(context_);
  std::int64_t start_ns_ = steady_ns();
  double first_record_s_ = 0;
  ServiceProcess service_;
  std::optional<Visitors> visitors_;
};

}  // namespace

Outcome run_service(const Context& context, const FleetCase& workload, const Clip& clip,
                    double window_s) {
  const ScratchFolder folder;
  Outcome outcome{.figures = {{"cameras", static_cast<double>(workload.cameras)},
                              {"kbit_per_s", clip.kbit_per_s()}}};
  if (context.fleet.detects)
    folder.write("detector.onnx", make_detector(640, true, FixedSize::half));
  try {
    Run(context, workload, clip, folder, outcome).measure(window_s);
  } catch (const std::exception& error) {
    outcome.problems.emplace_back(error.what());
  }
  if (!context.fleet.logs.empty()) keep_logs(folder, context.fleet.logs, workload.name);
  if (!outcome.problems.empty()) print_log_end(folder.read("service.log"), workload.name);
  return outcome;
}

}  // namespace penstock::bench
