#include "service/run/service.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iomanip>
#include <map>

#include "pipeline/api/clock.hpp"
#include "service/config/keys.hpp"
#include "service/http/server.hpp"
#include "service/monitor/logging.hpp"
#include "service/run/changes.hpp"
#include "service/run/settings.hpp"
#include "service/run/signals.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 100ms;
// With the wait in `Supervisor::stop`, they stay within the time that `exit_soon` leaves.
constexpr auto kSourcesStop = 500ms;
constexpr auto kChangeEnds = 800ms;
constexpr auto kDrain = 2500ms;

/// Takes the port, so that this fails before anything is left behind. Null for no `listen`.
std::unique_ptr<HttpServer> listen_at(const std::string& listen) {
  const auto address = parse_address(listen);
  return address ? std::make_unique<HttpServer>(*address) : nullptr;
}

/// 500 sources would use up the usual soft limit of 1024, and leave none to accept a probe with.
void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

/// A process from start to end. All of its functions but `control`'s are the main thread's.
class Service {
 public:
  Service(const Config& config, const Registry& registry, const RunOptions& options,
          std::unique_ptr<HttpServer> http)
      : deployment_(registry,
                    {.pinned_budget_bytes = config.service.pinned_memory_mb << 20,
                     .device_budget_bytes = config.service.device_memory_mb << 20,
                     .state_dir = config.service.state_dir,
                     .on_fault = [this](const std::string& fault) { on_fault(fault); },
                     .is_stopping = [this] { return stopping_.load(); }},
                    options.trace_path),
        read_token_(config.service.shared_state_dir,
                    http && http->is_loopback() ? http->url() : ""),
        changes_(config, options, registry, deployment_, read_token_),
        http_(std::move(http)) {
    if (!http_) return;
    log(LogLevel::info, "metrics at ", http_->url(), "/metrics");
    http_->serve(control(registry));
  }

  int run() {
    wait_for_end();
    stopping_ = true;
    changes_.close(0ms);
    supervisor_.stop();
    const bool sources_stopped = supervisor_.wait(kSourcesStop) && !supervisor_.has_stuck();
    const bool is_settled = changes_.close(kChangeEnds);
    const bool drained = is_settled && runtime_.drain(kDrain);
    end_progress();
    if (!sources_stopped) log(LogLevel::warn, "a source did not stop in time");
    if (!is_settled) {
      log(LogLevel::warn, "a change did not end in time, so the sinks were not closed");
    } else if (!drained) {
      log(LogLevel::warn, "the sinks did not take every record in time");
    }
    if (TraceFile* trace = deployment_.trace()) trace_failed_ = !trace->finish();
    summarise();

    const int status = exit_status();
    exit_soon(status);
    // The destructors would wait for what is stuck.
    if (!sources_stopped || !drained || faulted_) exit_after_log(status);
    return status;
  }

 private:
  Control control(const Registry& registry) {
    return {.runtime = runtime_,
            .registry = registry,
            .token = std::bind_front(&Changes::token, &changes_),
            .read_token = std::bind_front(&ReadToken::get, &read_token_),
            .metrics = [this, &registry] { return metrics(registry); },
            .is_stopping = [this] { return stopping_.load(); },
            .inspect = std::bind_front(&Deployment::inspect, &deployment_),
            .set_paused = std::bind_front(&Changes::set_paused, &changes_),
            .reload = std::bind_front(&Changes::reload, &changes_),
            .put_source = std::bind_front(&Changes::put_source, &changes_),
            .delete_source = std::bind_front(&Changes::delete_source, &changes_)};
  }

  std::string metrics(const Registry& registry) const {
    std::string text;
    deployment_.inspect([&](const Running& running) {
      text = metrics_text(runtime_, running.pipelines, running.sources, changes_.stats(),
                          registry.decoder_stats());
    });
    return text;
  }

  void on_fault(const std::string& fault) {
    faulted_ = true;
    exit_soon(1);
    log(LogLevel::error, "the device has failed: ", fault);
  }

  void wait_for_end() {
    while (!faulted_) {
      if (const int signal = stop_signal()) {
        log(LogLevel::info, signal == SIGINT ? "SIGINT" : "SIGTERM", ": draining");
        interrupted_ = true;
        return;
      }
      if (std::ranges::all_of(runtime_.sink_stats(), &SinkStats::closed)) {
        log(LogLevel::error, "stopping, since every sink is closed");
        return;
      }
      if (supervisor_.wait(kTick)) {
        if (changes_.close_if_done()) return;
        std::this_thread::sleep_for(kTick / 4);
      }
      if (shows_progress()) {
        const Supervisor::Totals totals = supervisor_.totals();
        show_progress(concat(totals.finished, " of ", counted(totals.sources, "source"), " done, ",
                             describe_items(totals)));
      }
    }
  }

  std::string describe_items(const Supervisor::Totals& totals) const {
    const double elapsed_s = to_seconds(steady_ns() - started_ns_);
    return concat(std::fixed, std::setprecision(1), counted(totals.processed, "item"), " in ",
                  elapsed_s, " s (", static_cast<double>(totals.processed) / elapsed_s, "/s), ",
                  totals.dropped, " dropped");
  }

  /// Of the pipelines that run now: `PIPELINE.STAGE`, and for how many items it has failed.
  std::map<std::string, std::uint64_t> stage_errors() const {
    std::map<std::string, std::uint64_t> errors;
    deployment_.inspect([&](const Running& running) {
      for (const Pipeline* pipeline : running.pipelines) {
        for (const StageStats& stage : pipeline->stats().stages) {
          if (stage.errors > 0) errors[concat(pipeline->name(), '.', stage.name)] = stage.errors;
        }
      }
    });
    return errors;
  }

  void summarise() const {
    for (const auto& [stage, items] : stage_errors()) {
      log(LogLevel::error, "stage ", stage, ": failed for ", counted(items, "item"));
    }
    std::uint64_t written = 0;
    const auto add = [&](const SinkStats& sink, const std::string& subject) {
      written += sink.written;
      if (sink.kept > 0 && !interrupted_) {
        log(LogLevel::error, subject, ": has not delivered ", counted(sink.kept, "record"),
            "; the next run with this state_dir will");
      }
      if (sink.dropped == 0) return;
      log(sink.failed > 0 ? LogLevel::error : LogLevel::warn, subject, ": lost ",
          counted(sink.dropped, "record"));
    };
    add(runtime_.former_sinks(), "sinks that were replaced or removed");
    for (const SinkStats& sink : runtime_.sink_stats()) add(sink, "sink " + in_quotes(sink.name));
    const Supervisor::Totals totals = supervisor_.totals();
    log(totals.failed > 0 || exit_status() != 0 ? LogLevel::error : LogLevel::info,
        "done: ", counted(totals.finished, "source"), ", ", totals.failed, " failed",
        totals.stopped > 0 ? concat(", ", totals.stopped, " stopped part-way") : "",
        totals.waiting > 0 ? concat(", ", totals.waiting, " more not begun") : "", "; ",
        describe_items(totals), "; ", counted(written, "record"), " written");
  }

  int exit_status() const {
    if (faulted_) return 1;
    const std::vector<SinkStats> sinks = runtime_.sink_stats();
    if (runtime_.former_sinks().failed > 0 || std::ranges::any_of(sinks, &SinkStats::failed))
      return 1;
    if (interrupted_) return 0;
    const bool is_undelivered = std::ranges::any_of(
        sinks, [](const SinkStats& sink) { return sink.kept > 0 || sink.closed; });
    return is_undelivered || runtime_.former_sinks().kept > 0 || !stage_errors().empty() ||
                   trace_failed_ || supervisor_.totals().failed > 0
               ? 1
               : 0;
  }

  std::atomic<bool> faulted_ = false;
  std::atomic<bool> stopping_ = false;
  bool interrupted_ = false;
  bool trace_failed_ = false;
  // Each of these uses those above it.
  Deployment deployment_;
  Runtime& runtime_ = deployment_.runtime();
  Supervisor& supervisor_ = deployment_.supervisor();
  ReadToken read_token_;
  Changes changes_;
  const std::int64_t started_ns_ = steady_ns();
  std::unique_ptr<HttpServer> http_;
};

}  // namespace

int run_service(Config config, const Registry& registry, const RunOptions& options) {
  apply_options(config, options);
  start_logging(config.service.log_level, config.service.log_format);
  if (options.shard_index.value_or(0) >= config.service.shards) {
    log(LogLevel::error, "--shard-index must be below service.shards, which is ",
        config.service.shards);
    return 2;
  }
  raise_descriptor_limit();
  if (registry.decoders) {
    registry.decoders->set_limits({config.service.decoder_sessions, config.service.decoder_cores});
  }
  return Service(config, registry, options, listen_at(config.service.listen)).run();
}

}  // namespace penstock
