#include "pipeline/deliver/outlet.hpp"

#include <algorithm>

#include "pipeline/api/log.hpp"

namespace penstock {

using Step = Parcel::Step;

Outlet::Outlet(const PipelinePlan& plan, Router& router, JobTimeline& timeline)
    : plan_(plan), router_(router), timeline_(timeline), errors_(plan.graph.nodes.size()) {
  const std::size_t items = std::size_t{4} * plan.limits.jobs * plan.limits.max_batch;
  sent_.reserve(items);
  arrivals_.reserve(items);
}

void Outlet::send(Parcel& parcel) {
  SourcePort& source = *parcel.source;
  Item& reached = source.delivered.reached;
  Sent sent{.source = &source};
  constexpr std::size_t kAhead = 2;
  for (std::size_t index = 0; index < kAhead; ++index) parcel.fetch(index);
  for (std::size_t index = 0; index < parcel.steps.size(); ++index) {
    parcel.fetch(index + kAhead);
    const Step& step = parcel.steps[index];
    const Item& item = step.item;
    if (step.kind == Step::Kind::last) break;
    if (step.kind == Step::Kind::lost_item) {
      source.delivered.has_lost_items = true;
      ++sent.lost;
      sent.time_ns = item.time_ns;
      continue;
    }
    send_records(parcel, index);
    reached.seq = std::max(reached.seq, item.seq);
    if (step.kind == Step::Kind::item || item.pts_ns > reached.pts_ns) {
      reached.pts_ns = item.pts_ns;
      reached.time_ns = item.time_ns;
    }
    if (step.kind != Step::Kind::item) continue;
    if (step.format && source.owes_snapshot()) give_snapshot(parcel, index);
    ++sent.processed;
    sent.time_ns = item.time_ns;
    arrivals_.push_back({item.arrival_ns, item.read_ns != 0 ? item.read_ns : item.arrival_ns});
  }
  if (sent.processed + sent.lost > 0) sent_.push_back(sent);
  note_stages(parcel);
  const bool retires = !parcel.steps.empty() && parcel.steps.back().kind == Step::Kind::last;
  const bool is_whole = retires && parcel.steps.back().is_whole;
  parcel.clear();
  if (retires) retire(source, is_whole);
}

void Outlet::send_records(const Parcel& parcel, std::size_t index) {
  const Step& step = parcel.steps[index];
  const FrameFormat* format = step.format ? &*step.format : nullptr;
  const auto send_of = [&](int stage) {
    for (const Value data : parcel.records(index, stage)) {
      router_.add(*parcel.source, stage, step.item, format, data, step.place);
    }
  };
  // A health record is numbered even if no sink reads it.
  if (step.kind == Step::Kind::health) return send_of(kHealth);
  const auto stages = static_cast<int>(plan_.graph.nodes.size());
  for (int stage = 0; stage < stages; ++stage) {
    if (router_.is_read(stage)) send_of(stage);
  }
}

void Outlet::give_snapshot(const Parcel& parcel, std::size_t index) const {
  const Step& step = parcel.steps[index];
  Snapshot snapshot{.frame = make_frame(step.item, step.format.value_or(FrameFormat()))};
  for (int stage = 0; stage < std::ssize(plan_.graph.nodes); ++stage) {
    for (const Value data : parcel.records(index, stage)) {
      snapshot.records.add(plan_.graph.node(stage).name, data);
    }
  }
  parcel.source->give_snapshot(std::move(snapshot));
}

void Outlet::note_stages(Parcel& parcel) {
  for (int stage = 0; parcel.times_stages && stage < std::ssize(parcel.spent_ns); ++stage) {
    const std::int64_t spent_ns = std::exchange(parcel.spent_ns[stage], 0);
    if (spent_ns > 0) timeline_.add_host_stage(stage, spent_ns);
  }
  for (const auto& [stage, cause] : parcel.errors) {
    StageErrors& own = errors_[stage];
    own.count.add();
    if (!own.log.is_due()) continue;
    log(LogLevel::error, "stage ", plan_.options.name, '.', plan_.graph.node(stage).name,
        " failed on source ", parcel.source->info().name, ": ", cause, " (", own.count.read(),
        " so far)");
  }
}

void Outlet::retire(SourcePort& source, bool is_whole) {
  const std::shared_ptr<SourcePort> kept = source.shared_from_this();
  router_.keep(kept);
  // Before the flush, so that the last hold, whose end may write to disk, is a sink's.
  if (const auto& file = source.info().progress) file->release(is_whole && !source.leaves_hole());
  flush();
  source.retire();
}

void Outlet::announce(const std::shared_ptr<SourcePort>& source, Value data) {
  Item at = source->delivered.reached;
  if (at.time_ns == 0) at.time_ns = wall_ns();
  router_.add(*source, kHealth, at, nullptr, data, HealthPlace::apart);
  if (source->is_retired()) router_.keep(source);
}

void Outlet::flush() {
  router_.flush();
  if (sent_.empty()) return;
  const std::int64_t now_ns = steady_ns();
  for (const Arrival& arrival : arrivals_) {
    latency_seconds_.observe(to_seconds(now_ns - arrival.ring_ns));
    if (is_video_) arrival_latency_seconds_.observe(to_seconds(now_ns - arrival.read_ns));
  }
  for (const Sent& sent : sent_) {
    sent.source->delivered.time_ns.store(sent.time_ns, std::memory_order_release);
    if (sent.lost > 0) sent.source->ring.count_lost(sent.lost);
    sent.source->ring.count_processed(sent.processed);
  }
  arrivals_.clear();
  sent_.clear();
}

void Outlet::read(PipelineStats& stats) const {
  stats.latency_seconds = latency_seconds_.read();
  stats.arrival_latency_seconds =
      is_video_ ? arrival_latency_seconds_.read() : stats.latency_seconds;
  for (std::size_t stage = 0; stage < errors_.size(); ++stage) {
    stats.stages[stage].errors = errors_[stage].count.read();
  }
}

}  // namespace penstock
