#include "tests/bench/harness/load.hpp"

#include <algorithm>
#include <numeric>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/device/thread.hpp"

namespace penstock::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kSourcesPerFeeder = 64;
constexpr std::size_t kMaxLatencies = std::size_t{1} << 22;

class alignas(64) PrefilledSlot final : public Slot {
 public:
  std::atomic<bool> is_out{false};

 private:
  void recycle() noexcept override { is_out.store(false, std::memory_order_release); }
};

std::uint64_t observations(const HistogramStats& histogram) {
  return std::accumulate(histogram.counts.begin(), histogram.counts.end(), std::uint64_t{0});
}

TimeSplit between(const TimeSplit& before, const TimeSplit& after, TimeSplit sum = {}) {
  sum.busy_s += after.busy_s - before.busy_s;
  sum.intra_job_gap_s += after.intra_job_gap_s - before.intra_job_gap_s;
  sum.inter_job_gap_s += after.inter_job_gap_s - before.inter_job_gap_s;
  return sum;
}

}  // namespace

/// One source. Its ring has room for all its slots, so a commit never waits.
class Load::Feed {
 public:
  Feed(const LoadSpec& spec, Pipeline& pipeline, std::uint32_t index)
      : spec_(&spec), slots_(spec.inputs->count() / spec.sources), first_(index * slots_.size()) {
    source = pipeline.attach({.info = {.name = std::to_string(index), .type = "bench"},
                              .ring_slots = static_cast<std::uint32_t>(slots_.size())});
  }

  /// False if the next slot is still out. `due_ns` is on the wall clock; 0 stands for now.
  bool commit_next(std::int64_t due_ns) {
    const std::size_t place = committed % slots_.size();
    PrefilledSlot& slot = slots_[place];
    if (slot.is_out.load(std::memory_order_acquire)) return false;
    slot.is_out.store(true, std::memory_order_relaxed);
    source->commit({.slot = Ref<Slot>(&slot),
                    .data = spec_->inputs->at(first_ + place),
                    .bytes = static_cast<std::uint32_t>(spec_->inputs->bytes()),
                    .length = std::max(spec_->block, 1U),
                    .planes = spec_->planes,
                    .pts_ns = to_ns(static_cast<double>(committed++) * item_s_),
                    .time_ns = due_ns,
                    .on_device = spec_->inputs->on_device()},
                   spec_->format);
    return true;
  }

  std::shared_ptr<Attachment> source;
  std::uint64_t committed = 0;

 private:
  const LoadSpec* spec_;
  std::vector<PrefilledSlot> slots_;
  std::size_t first_;
  double item_s_ = spec_->block > 0 ? spec_->block / std::get<BlockFormat>(spec_->format).rate_hz
                                    : 1.0 / 30;
};

class Load::CheckingSink final : public Sink {
 public:
  explicit CheckingSink(Load& load) : load_(load) {}

  std::size_t write(std::span<const Record> records) override {
    const LoadSpec& spec = load_.spec_;
    const std::size_t slots = spec.inputs->count() / spec.sources;
    const std::int64_t now_ns = wall_ns();
    for (const Record& record : records) {
      if (record.source != source_) {
        source_ = record.source;
        first_input_ = std::stoul(source_->name) * slots;
      }
      if (!spec.is_right(record, first_input_ + record.seq % slots)) ++load_.wrong_;
      if (spec.items_in) load_.records_ += spec.items_in(record);
      if (load_.keeps_latencies_ && load_.latencies_us_.size() < kMaxLatencies) {
        load_.latencies_us_.push_back(static_cast<double>(now_ns - record.time_ns) / 1000);
      }
    }
    if (!spec.items_in) load_.records_ += static_cast<double>(records.size());
    return records.size();
  }

 private:
  Load& load_;
  const SourceInfo* source_ = nullptr;
  std::size_t first_input_ = 0;
};

Load::Load(const Context& context, Runtime& runtime, LoadSpec spec)
    : runtime_(runtime), spec_(std::move(spec)) {
  if (spec_.options.name.empty()) spec_.options.name = "bench";
  const Shape shape{.kind = spec_.block > 0 ? Kind::samples : Kind::video, .block = spec_.block};
  StageGraph graph = test::build_graph(context.registry, shape, spec_.stages);
  SinkOptions sink{.name = spec_.options.name};
  for (const auto& node : graph.nodes) {
    if (!node.is_read && gives_records(node.output.kind))
      sink.inputs.emplace(spec_.options.name, node.name);
  }
  for (const std::string& stage : spec_.also_checks) sink.inputs.emplace(spec_.options.name, stage);
  records_per_item_ = sink.inputs.size();
  runtime.add_sink(sink, std::make_unique<CheckingSink>(*this));
  sink.name += "-also";  // One of the same name would replace it.
  if (spec_.also_to) runtime.add_sink(sink, spec_.also_to());
  pipeline_ = &runtime.add_pipeline(spec_.options, std::move(graph), context.device);
  feeds_.reserve(spec_.sources);
  for (std::uint32_t index = 0; index < spec_.sources; ++index) {
    feeds_.emplace_back(spec_, *pipeline_, index);
  }
}

Load::~Load() {
  feeders_.clear();
  runtime_.drain(10s);
}

void Load::start(double items_per_s) {
  // Written once now, so that the sink meets no page fault while it is being timed.
  if (items_per_s > 0)
    latencies_us_.resize(std::min(kMaxLatencies, static_cast<std::size_t>(4 * items_per_s)));
  latencies_us_.clear();
  keeps_latencies_ = items_per_s > 0;
  for (std::size_t first = 0; first < feeds_.size(); first += kSourcesPerFeeder) {
    const auto feeds =
        std::span(feeds_).subspan(first, std::min(kSourcesPerFeeder, feeds_.size() - first));
    const double share = items_per_s * static_cast<double>(feeds.size()) / spec_.sources;
    feeders_.emplace_back([this, feeds, share](const std::stop_token& stop) {
      name_this_thread("feeder");
      share > 0 ? pace(feeds, share, stop) : flood(feeds, stop);
    });
  }
}

void Load::flood(std::span<Feed> feeds, const std::stop_token& stop) const {
  while (!stop.stop_requested()) {
    bool any = false;
    for (Feed& feed : feeds) {
      while (feed.commit_next(0)) any = true;
    }
    if (!any) std::this_thread::sleep_for(20us);
  }
}

/// Once a slot has not come back in time, items are timed from when they were due, so that the
/// stall is not hidden.
void Load::pace(std::span<Feed> feeds, double items_per_s, const std::stop_token& stop) const {
  const std::int64_t start_ns = steady_ns();
  bool is_behind = false;
  std::uint64_t item = 0;
  while (!stop.stop_requested()) {
    const std::int64_t early_ns =
        start_ns + to_ns(static_cast<double>(item) / items_per_s) - steady_ns();
    if (early_ns > 0) is_behind = false;
    if (early_ns > 100'000) {
      std::this_thread::sleep_for(std::chrono::nanoseconds(early_ns));
    } else if (early_ns > 0) {
      relax();
    } else if (feeds[item % feeds.size()].commit_next(is_behind ? wall_ns() + early_ns : 0)) {
      ++item;
    } else {
      is_behind = true;
    }
  }
}

void Load::stop() {
  feeders_.clear();
  std::uint64_t committed = 0;
  for (const Feed& feed : feeds_) committed += feed.committed;
  const auto has_drained = [&] {
    if (const std::string trouble = runtime_.trouble(); !trouble.empty()) {
      throw std::runtime_error(trouble);
    }
    return processed() == committed && runtime_.sinks_idle();
  };
  wait_until(has_drained, steady_ns() + kDrainLimitNs, "the pipeline did not drain");
  const double owed = static_cast<double>(committed * records_per_item_) - records_;
  if (wrong_ > 0 || owed < 0 || owed > spec_.owed_items * spec_.sources) {
    throw std::runtime_error(concat("of ", committed * records_per_item_, " records, ",
                                    static_cast<std::uint64_t>(records_), " came, and ", wrong_,
                                    " were wrong"));
  }
}

/// From a histogram, since the sources' own counts are behind locks that the dispatcher needs.
std::uint64_t Load::processed() const {
  return observations(pipeline_->stats().latency_seconds);
}

Figures Load::watch(double seconds) const {
  const PipelineStats before = pipeline_->stats();
  const std::uint64_t processed_before = processed();
  const std::int64_t start_ns = steady_ns();
  sleep_s(seconds);
  const auto items = static_cast<double>(processed() - processed_before);
  const double elapsed_s = to_seconds(steady_ns() - start_ns);
  const PipelineStats after = pipeline_->stats();

  const auto jobs =
      static_cast<double>(observations(after.batch_size) - observations(before.batch_size));
  TimeSplit lanes;
  for (std::size_t lane = 0; lane < after.lanes.size(); ++lane) {
    lanes = between(before.lanes[lane], after.lanes[lane], lanes);
  }
  Figures figures{{"items_per_s", items / elapsed_s},
                  {"batch", (after.batch_size.sum - before.batch_size.sum) / std::max(1.0, jobs)},
                  {"overhead", between(before.time, after.time).overhead()},
                  {"lane_overhead", lanes.overhead()}};
  for (const StageStats& stage : after.stages) {
    const auto count = static_cast<double>(observations(stage.seconds));
    if (count > 0) figures[stage.name + "_us"] = 1e6 * stage.seconds.sum / count;
  }
  return figures;
}

Figures Load::run(double seconds, double items_per_s) {
  start(items_per_s);
  sleep_s(seconds / 5);
  Figures figures = watch(seconds);
  stop();
  return figures;
}

std::vector<std::shared_ptr<Attachment>> Load::attachments() const {
  std::vector<std::shared_ptr<Attachment>> sources;
  sources.reserve(feeds_.size());
  for (const Feed& feed : feeds_) sources.push_back(feed.source);
  return sources;
}

}  // namespace penstock::bench
