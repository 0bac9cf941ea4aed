#include "service/monitor/metrics.hpp"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <array>
#include <limits>
#include <set>

#include "pipeline/api/quota.hpp"
#include "service/monitor/logging.hpp"
#include "service/text.hpp"
#include "service/version.hpp"

namespace penstock {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

struct Declaration {
  std::string_view name;
  MetricType type;
  const char* help;
};

constexpr MetricType kCounter = MetricType::Counter;
constexpr MetricType kGauge = MetricType::Gauge;
constexpr MetricType kHistogram = MetricType::Histogram;

constexpr auto kMetrics = std::to_array<Declaration>({
    {"items_received_total", kCounter, "Items that a source offered to its ring."},
    {"items_processed_total", kCounter, "Items that went through the pipeline."},
    {"items_dropped_total", kCounter, "Items received and not processed."},
    {"items_in_flight", kGauge, "Items in the ring or in a job."},
    {"items_damaged_total", kCounter, "Pictures that were patched, or that lean on such."},
    {"source_up", kGauge, "1 while the source gives items."},
    {"source_state", kGauge, "Always 1; its label is the state that the source is in."},
    {"source_reconnects_total", kCounter, "Times that live input was opened again."},
    {"source_missing_total", kCounter, "Frames or samples lost before they reached the ring."},
    {"source_discarded_total", kCounter, "Packets thrown away before they reached the ring."},
    {"source_reordered_total", kCounter, "Packets that came out of order and were put right."},
    {"source_restarts_total", kCounter, "Times that a sender's counter began afresh."},
    {"ring_fill_ratio", kGauge, "The share of the ring's slots in which an item waits."},
    {"source_info", kGauge, "Always 1; its labels describe the source."},
    {"latency_seconds", kHistogram, "From an item's arrival in the ring to the sinks' queues."},
    {"arrival_latency_seconds", kHistogram, "The same from its arrival, before any decoding."},
    {"batch_size", kHistogram, "Items in a job."},
    {"stage_seconds", kHistogram, "A stage's time for one job; sampled when jobs are many."},
    {"stage_errors_total", kCounter, "Items for which a stage failed."},
    {"uncropped_objects_total", kCounter, "Objects past the `max_objects` of a `crop` stage."},
    {"pipeline_seconds_total", kCounter, "Time by state; a pipeline is busy when any lane is."},
    {"lane_seconds_total", kCounter, "A lane's time by state."},
    {"graph_launches_total", kCounter, "Launches of captured graphs."},
    {"graph_captures_total", kCounter, "Graphs captured."},
    {"steals_total", kCounter, "Jobs for which a lane took from another's queue."},
    {"pipeline_paused", kGauge, "1 while the pipeline is paused."},
    {"copied_bytes_total", kCounter, "Bytes copied to the device, from it, or on the host."},
    {"sink_records_total", kCounter, "Records written."},
    {"sink_dropped_total", kCounter, "Records meant for the sink and not written."},
    {"sink_up", kGauge, "1 unless the sink's last write failed."},
    {"value", kGauge, "A field of a stage's latest record, while the source is up."},
    {"value_max", kGauge, "Its highest in the recent records, so that no scrape misses a peak."},
    {"value_min", kGauge, "Its lowest, likewise."},
    {"events_total", kCounter, "Records that report an event."},
    {"trigger_active", kGauge, "1 while any alarm of a trigger's rule has started and not ended."},
    {"reloads_total", kCounter, "Times that the configuration was read again."},
    {"config_ok", kGauge, "0 from a reload that failed until one succeeds, else 1."},
    {"saved_sources_ok", kGauge, "1 unless a source that was added over HTTP cannot be run."},
    {"memory_bytes", kGauge, "Memory that the runtime holds."},
    {"memory_limit_bytes", kGauge, "The most that it may hold."},
    {"decoder_threads", kGauge, "Threads of a kind of decoder."},
    {"decoder_load_ratio", kGauge, "What live sources ask of it, over what it can do."},
    {"decoder_frames_total", kCounter, "Packets that it has decoded."},
    {"decoder_busy_seconds_total", kCounter, "Time that its threads have worked, summed."},
    {"decoder_sessions", kGauge, "NVDEC sessions that are lent to a source, or idle."},
    {"decoder_sessions_limit", kGauge, "The most sessions that the GPU may have."},
    {"quota_used", kGauge, "Threads or file descriptors that sources and decoders have reserved."},
    {"quota_limit", kGauge, "The most that sources may reserve."},
    {"log_dropped_total", kCounter, "Lines left out of the log while standard error was blocked."},
    {"build_info", kGauge, "Always 1, for each device in use."},
});

/// Made from a metric's name while compiling, so that a scrape searches for nothing.
struct Metric {
  // NOLINTNEXTLINE(google-explicit-constructor)
  consteval Metric(const char* name) {
    while (kMetrics.at(index).name != name) ++index;
  }

  std::size_t index = 0;
};

class Families {
 public:
  Families() {
    for (const auto& [name, type, help] : kMetrics) {
      families_.push_back({"penstock_" + std::string(name), help, type, {}});
    }
  }

  template <class Number>
  void add(Metric metric, const Labels& labels, Number value) {
    ClientMetric& series = start(metric, labels);
    series.counter.value = series.gauge.value = static_cast<double>(value);
  }

  void add(Metric metric, const Labels& labels, const HistogramStats& stats) {
    ClientMetric::Histogram& histogram = start(metric, labels).histogram;
    histogram.sample_sum = stats.sum;
    for (std::size_t i = 0; i < stats.counts.size(); ++i) {
      histogram.sample_count += stats.counts[i];
      histogram.bucket.push_back(
          {histogram.sample_count,
           i < stats.bounds.size() ? stats.bounds[i] : std::numeric_limits<double>::infinity()});
    }
  }

  std::string text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  ClientMetric& start(Metric metric, const Labels& labels) {
    ClientMetric& series = families_[metric.index].metric.emplace_back();
    series.label = labels;
    // For one stray byte, from a variable or a plugin, Prometheus refuses a scrape.
    for (ClientMetric::Label& label : series.label) make_utf8(label.value);
    return series;
  }

  std::vector<prometheus::MetricFamily> families_;
};

Labels with(Labels labels, std::string name, std::string_view value) {
  labels.push_back({std::move(name), std::string(value)});
  return labels;
}

void add_packet_faults(Families& out, const Labels& labels, const SourceStats& stats) {
  for (std::size_t i = 0; i < kPacketFaults; ++i) {
    const auto fault = static_cast<PacketFault>(i);
    const std::uint64_t packets = stats.packet_faults.at(i);
    if (fault == PacketFault::reordered) {
      out.add("source_reordered_total", labels, packets);
    } else if (fault == PacketFault::sender_restart) {
      out.add("source_restarts_total", labels, packets);
    } else {
      out.add("source_discarded_total", with(labels, "reason", name_of(fault)), packets);
    }
  }
}

void add_measures(Families& out, const Labels& of_source, std::vector<Measure> measures) {
  constexpr std::array<Metric, 5> kByKind{"value", "events_total", "trigger_active", "value_max",
                                          "value_min"};
  // A value that has stood for longer than peaks are held is its own peak. These come last, so
  // they count only then.
  for (std::size_t index = 0, given = measures.size(); index < given; ++index) {
    if (measures[index].kind != Measure::Kind::value) continue;
    for (const Measure::Kind kind : {Measure::Kind::value_max, Measure::Kind::value_min}) {
      measures.push_back({kind, measures[index].labels, measures[index].value});
    }
  }
  // Two sinks, or two paths of one, may give the same series, which a scrape must have only once.
  // The 0 of a sink whose `where` keeps an event out must not hide another's count of it.
  std::ranges::stable_partition(measures, [](const Measure& each) {
    return each.kind != Measure::Kind::events_total || each.value > 0;
  });
  std::set<std::pair<Measure::Kind, decltype(Measure::labels)>> seen;
  for (const Measure& measure : measures) {
    if (!seen.emplace(measure.kind, measure.labels).second) continue;
    Labels labels = of_source;
    for (const auto& [name, value] : measure.labels) labels.push_back({name, value});
    out.add(kByKind.at(static_cast<std::size_t>(measure.kind)), labels, measure.value);
  }
}

void add_source(Families& out, const Runtime& runtime, const WatchedSource& source) {
  const SourceInfo& info = source.attachment->info();
  const SourceStats stats = source.attachment->stats();
  const Labels labels{{"pipeline", info.pipeline}, {"source", info.name}};
  out.add("items_received_total", labels, stats.received);
  out.add("items_processed_total", labels, stats.processed);
  for (std::size_t i = 0; i < kDropReasons; ++i) {
    out.add("items_dropped_total", with(labels, "reason", name_of(static_cast<DropReason>(i))),
            stats.dropped.at(i));
  }
  out.add("items_in_flight", labels, stats.in_flight);
  if (stats.is_video) out.add("items_damaged_total", labels, stats.damaged);
  out.add("source_up", labels, stats.state == SourceState::up);
  out.add("source_state", with(labels, "state", name_of(stats.state)), 1);
  out.add("source_reconnects_total", labels, source.reconnects);
  out.add("source_missing_total", labels, stats.missing);
  if (stats.live && source.attachment->block() > 0) add_packet_faults(out, labels, stats);
  out.add("ring_fill_ratio", labels, stats.ring_fill_ratio);
  Labels described = with(with(labels, "type", info.type), "decoder", stats.decoder);
  described = with(std::move(described), "decoding", name_of(stats.decoding));
  for (const auto& [name, value] : info.labels) described.push_back({name, value});
  out.add("source_info", described, 1);
  add_measures(out, labels, runtime.measures(*source.attachment));
}

void add_time(Families& out, Metric metric, const Labels& labels, const TimeSplit& time) {
  out.add(metric, with(labels, "state", "busy"), time.busy_s);
  out.add(metric, with(labels, "state", "intra_job_gap"), time.intra_job_gap_s);
  out.add(metric, with(labels, "state", "inter_job_gap"), time.inter_job_gap_s);
  out.add(metric, with(labels, "state", "starved"), time.starved_s);
}

void add_pipeline(Families& out, const Pipeline& pipeline) {
  const PipelineStats stats = pipeline.stats();
  const Labels labels{{"pipeline", pipeline.name()}};
  out.add("latency_seconds", labels, stats.latency_seconds);
  out.add("arrival_latency_seconds", labels, stats.arrival_latency_seconds);
  out.add("batch_size", labels, stats.batch_size);
  for (const StageStats& stage : stats.stages) {
    out.add("stage_seconds", with(labels, "stage", stage.name), stage.seconds);
    out.add("stage_errors_total", with(labels, "stage", stage.name), stage.errors);
    if (stage.uncropped)
      out.add("uncropped_objects_total", with(labels, "stage", stage.name), *stage.uncropped);
  }
  add_time(out, "pipeline_seconds_total", labels, stats.time);
  for (std::size_t lane = 0; lane < stats.lanes.size(); ++lane) {
    add_time(out, "lane_seconds_total", with(labels, "lane", std::to_string(lane)),
             stats.lanes[lane]);
  }
  out.add("graph_launches_total", labels, stats.graph_launches);
  out.add("graph_captures_total", labels, stats.graph_captures);
  out.add("steals_total", labels, stats.steals);
  out.add("pipeline_paused", labels, stats.paused);
  out.add("copied_bytes_total", with(labels, "direction", "upload"), stats.uploaded_bytes);
  out.add("copied_bytes_total", with(labels, "direction", "download"), stats.downloaded_bytes);
  out.add("copied_bytes_total", with(labels, "direction", "host"), stats.host_copied_bytes);
}

void add_decoder(Families& out, const DecoderStats& stats) {
  const Labels device{{"device", stats.device}};
  const Labels labels = with(device, "decoder", stats.decoder);
  out.add("decoder_threads", labels, stats.threads);
  out.add("decoder_load_ratio", labels, stats.load_ratio);
  out.add("decoder_frames_total", labels, stats.frames);
  out.add("decoder_busy_seconds_total", labels, stats.busy_s);
  if (!stats.has_sessions) return;
  out.add("decoder_sessions", with(device, "state", "lent"), stats.lent_sessions);
  out.add("decoder_sessions", with(device, "state", "idle"), stats.idle_sessions);
  out.add("decoder_sessions_limit", device, stats.session_limit);
}

}  // namespace

std::string metrics_text(const Runtime& runtime, std::span<Pipeline* const> pipelines,
                         std::span<const WatchedSource> sources, const ChangeStats& changes,
                         std::span<const DecoderStats> decoders) {
  Families out;
  for (const WatchedSource& source : sources) add_source(out, runtime, source);
  std::set<std::string> devices;
  for (const Pipeline* pipeline : pipelines) {
    add_pipeline(out, *pipeline);
    devices.insert(pipeline->device().id());
  }
  for (const SinkStats& sink : runtime.sink_stats()) {
    const Labels labels{{"sink", sink.name}};
    out.add("sink_records_total", labels, sink.written);
    out.add("sink_dropped_total", labels, sink.dropped);
    out.add("sink_up", labels, sink.up);
  }
  out.add("reloads_total", {{"result", "ok"}}, changes.good_reloads);
  out.add("reloads_total", {{"result", "failed"}}, changes.failed_reloads);
  out.add("log_dropped_total", {}, dropped_log_lines());
  out.add("config_ok", {}, changes.config_ok);
  out.add("saved_sources_ok", {}, changes.saved_sources_ok);
  const MemoryStats memory = runtime.memory_stats();
  out.add("memory_bytes", {{"kind", "pinned"}}, memory.pinned_bytes);
  out.add("memory_bytes", {{"kind", "device"}}, memory.device_bytes);
  out.add("memory_limit_bytes", {{"kind", "pinned"}}, memory.pinned_limit_bytes);
  if (memory.device_limit_bytes > 0) {
    out.add("memory_limit_bytes", {{"kind", "device"}}, memory.device_limit_bytes);
  }
  for (const auto& [resource, name] :
       {std::pair(Resource::threads, "threads"), {Resource::descriptors, "descriptors"}}) {
    const QuotaUse use = quota_use(resource);
    out.add("quota_used", {{"resource", name}}, use.used);
    out.add("quota_limit", {{"resource", name}}, use.limit);
  }
  for (const DecoderStats& decoder : decoders) add_decoder(out, decoder);
  for (const std::string& device : devices) {
    out.add("build_info", {{"version", version()}, {"device", device}}, 1);
  }
  return out.text();
}

}  // namespace penstock
