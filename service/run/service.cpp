#include "service/run/service.hpp"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iomanip>

#include "pipeline/api/clock.hpp"
#include "service/config/keys.hpp"
#include "service/http/server.hpp"
#include "service/monitor/logging.hpp"
#include "service/monitor/trace_file.hpp"
#include "service/run/devices.hpp"
#include "service/run/record_filter.hpp"
#include "service/run/signals.hpp"
#include "service/run/supervisor.hpp"
#include "service/small_file.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 100ms;
// With the wait in `Supervisor::stop`, they stay within the time that `exit_soon` leaves.
constexpr auto kSourcesStop = 500ms;
constexpr auto kDrain = 2500ms;

/// An editor's byte order mark and line ending are no part of a token.
std::string token_of(const ServiceConfig& config) {
  constexpr std::size_t kMaxTokenBytes = 4096;
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (config.token_file.empty()) return config.token;
  try {
    std::string token = read_small_file(config.token_file, kMaxTokenBytes);
    if (token.starts_with(kByteOrderMark)) token.erase(0, kByteOrderMark.size());
    token.erase(token.find_last_not_of(" \t\r\n") + 1);
    if (const std::string complaint = check_token(token); !complaint.empty()) {
      throw std::runtime_error(complaint);
    }
    return token;
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(concat("token_file ", config.token_file, ": ", error.what()));
  }
}

/// The running objects of one configuration. All of its functions but `routes`' are the main
/// thread's.
class Service {
 public:
  Service(const Config& config, const Registry& registry, const std::string& trace_path,
          std::uint32_t shard_index)
      : registry_(registry),
        runtime_({.pinned_budget_bytes = config.service.pinned_memory_mb << 20,
                  .state_dir = config.service.state_dir,
                  .on_fault = [this](const std::string& fault) { on_fault(fault); }}) {
    // What fails most often, and leaves nothing behind, comes first.
    const std::string token = token_of(config.service);
    if (const auto address = parse_address(config.service.listen)) {
      http_ = std::make_unique<HttpServer>(*address);
    }
    const auto device_of = [&](const PipelineConfig& pipeline) {
      return devices_.open(pipeline.device.empty() ? config.service.device : pipeline.device);
    };
    std::ranges::for_each(config.pipelines, device_of);
    if (!trace_path.empty()) trace_ = std::make_unique<TraceFile>(trace_path);
    for (const SinkConfig& sink : config.sinks) add_sink(sink);
    for (const PipelineConfig& each : config.pipelines) add_pipeline(each, device_of(each));
    if (http_) log(LogLevel::info, "metrics at ", http_->url(), "/metrics");

    started_ns_ = steady_ns();
    const Shard shard(config.sources, shard_index, config.service.shards);
    stays_up_ = config.service.shards > 1 && std::ranges::any_of(config.sources, may_be_live);
    for (const SourceConfig& source : config.sources) {
      supervisor_.start(source, registry.sources().at(source.type), *find(source.pipeline), shard);
    }
    if (http_) http_->serve(control(token));
  }

  int run() {
    wait_for_end();
    stopping_ = true;
    supervisor_.stop();
    const bool sources_stopped = supervisor_.wait(kSourcesStop);
    const bool drained = runtime_.drain(kDrain);
    end_progress();
    if (!sources_stopped) log(LogLevel::warn, "a source did not stop in time");
    if (!drained) log(LogLevel::warn, "the sinks did not take every record in time");
    if (trace_) trace_failed_ = !trace_->finish();
    summarise();

    const int status = exit_status();
    exit_soon(status);
    // The destructors would wait for what is stuck.
    if (!sources_stopped || !drained || faulted_) std::_Exit(status);
    return status;
  }

 private:
  void add_sink(const SinkConfig& sink) try {
    runtime_.add_sink({.name = sink.name,
                       .inputs = sink.inputs,
                       .accept = record_filter(sink.where, sink.skip_empty)},
                      registry_.sinks().at(sink.type).make(sink.params));
  } catch (const std::exception& error) {
    throw std::runtime_error(concat("sink ", in_quotes(sink.name), ": ", error.what()));
  }

  void add_pipeline(const PipelineConfig& config, const std::shared_ptr<Device>& device) try {
    StageGraph graph = build_graph(config, registry_);
    PipelineOptions options{.name = config.name,
                            .priority = config.priority,
                            .lanes = config.lanes,
                            .max_batch = config.max_batch};
    if (trace_) options.on_job = trace_->add_pipeline(config.name, graph);
    Pipeline& pipeline = runtime_.add_pipeline(std::move(options), std::move(graph), device);
    pipelines_.push_back(&pipeline);
    log(LogLevel::info, "pipeline ", in_quotes(config.name), ": on ", device->id(), " (",
        device->model(), "), ", counted(pipeline.lanes(), "lane"), ", at most ",
        counted(pipeline.max_batch(), "item"), " in a job");
  } catch (const std::exception& error) {
    throw std::runtime_error(concat("pipeline ", in_quotes(config.name), ": ", error.what()));
  }

  Pipeline* find(const std::string& name) const {
    const auto found = std::ranges::find(pipelines_, name, &Pipeline::name);
    return found == pipelines_.end() ? nullptr : *found;
  }

  Control control(const std::string& token) {
    const auto refuse = [](auto&&...) { return Verdict{Verdict::Kind::failed, "not supported"}; };
    return {.runtime = runtime_,
            .registry = registry_,
            .token = [token] { return token; },
            .metrics = [this] { return metrics_text(runtime_, pipelines_, supervisor_.sources()); },
            .is_stopping = [this] { return stopping_.load(); },
            .inspect = [this](const auto& look) { look({pipelines_, supervisor_.sources()}); },
            .set_paused = [this](const std::string& name, bool paused) -> Verdict {
              Pipeline* pipeline = find(name);
              if (!pipeline)
                return {Verdict::Kind::not_found, "unknown pipeline " + in_quotes(name)};
              pipeline->set_paused(paused);
              log(LogLevel::info, "pipeline ", in_quotes(name), paused ? ": paused" : ": resumed");
              return {.message = paused ? "paused" : "resumed"};
            },
            .reload = refuse,
            .put_source = refuse,
            .delete_source = refuse};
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
      if (take_hangup()) log(LogLevel::warn, "SIGHUP: reloading is not supported; restart instead");
      if (std::ranges::all_of(runtime_.sink_stats(), &SinkStats::closed)) {
        log(LogLevel::error, "stopping, since every sink is closed");
        return;
      }
      if (supervisor_.wait(kTick)) {
        if (!stays_up_ && runtime_.sinks_idle()) return;
        std::this_thread::sleep_for(kTick / 10);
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

  void summarise() const {
    std::uint64_t written = 0;
    for (const SinkStats& sink : runtime_.sink_stats()) {
      written += sink.written;
      if (sink.dropped == 0) continue;
      log(sink.failed > 0 ? LogLevel::error : LogLevel::warn, "sink ", in_quotes(sink.name),
          ": lost ", counted(sink.dropped, "record"));
    }
    const Supervisor::Totals totals = supervisor_.totals();
    log(totals.failed > 0 || exit_status() != 0 ? LogLevel::error : LogLevel::info,
        "done: ", counted(totals.finished, "source"), ", ", totals.failed, " failed; ",
        describe_items(totals), "; ", counted(written, "record"), " written");
  }

  int exit_status() const {
    if (faulted_) return 1;
    if (interrupted_) return 0;
    const bool sink_failed = std::ranges::any_of(runtime_.sink_stats(), [](const SinkStats& sink) {
      return sink.failed > 0 || sink.closed;
    });
    return sink_failed || trace_failed_ || supervisor_.totals().failed > 0 ? 1 : 0;
  }

  const Registry& registry_;
  std::atomic<bool> faulted_ = false;
  std::atomic<bool> stopping_ = false;
  bool stays_up_ = false;
  bool interrupted_ = false;
  bool trace_failed_ = false;
  std::int64_t started_ns_ = 0;
  // Each of these uses those above it.
  Devices devices_;
  std::unique_ptr<TraceFile> trace_;
  Runtime runtime_;
  std::vector<Pipeline*> pipelines_;
  Supervisor supervisor_;
  std::unique_ptr<HttpServer> http_;
};

}  // namespace

int run_service(Config config, const Registry& registry, const RunOptions& options) {
  if (options.listen) config.service.listen = *options.listen;
  if (!options.device.empty()) {
    config.service.device = options.device;
    for (PipelineConfig& pipeline : config.pipelines) pipeline.device.clear();
  }
  start_logging(config.service.log_level, config.service.log_format);
  const std::uint32_t shard = options.shard_index.value_or(0);
  if (shard >= config.service.shards) {
    log(LogLevel::error, "--shard-index must be below service.shards, which is ",
        config.service.shards);
    return 2;
  }
  if (shard > 0) config.service.state_dir += concat("/shard-", shard);
  catch_signals();
  return Service(config, registry, options.trace_path, shard).run();
}

}  // namespace penstock
