#include "pipeline/runtime/delivery.hpp"

#include <algorithm>

#include "pipeline/api/log.hpp"
#include "pipeline/device/thread.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t kTendEveryNs = 1'000'000;
/// Waking this thread costs the dispatcher a system call, so between close jobs it stays up.
constexpr std::int64_t kLingerNs = 50'000;

}  // namespace

Delivery::Delivery(Core& core)
    : core_(core), router_(core), timeline_(core), reporter_(core, router_, timeline_) {
  pending_.reserve(core.limits.jobs);
  due_.reserve(core.limits.max_batch);
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void Delivery::stop() {
  if (!thread_.joinable()) return;
  thread_.request_stop();
  core_.delivery_bell.ring();
  thread_.join();
}

void Delivery::read(PipelineStats& stats) const {
  stats.latency_seconds = latency_seconds_.read();
  stats.arrival_latency_seconds = stats.latency_seconds;
  if (is_video_) stats.arrival_latency_seconds = arrival_latency_seconds_.read();
  stats.batch_size = batch_size_.read();
  for (const auto& node : core_.graph.nodes) {
    stats.stages.push_back({.name = node.name, .errors = reporter_.errors(stats.stages.size())});
  }
  timeline_.read(stats);
}

void Delivery::run(const std::stop_token& stop) {
  name_this_thread("delivery");
  std::int64_t worked_ns = 0;
  std::int64_t tended_ns = 0;
  while (!stop.stop_requested()) {
    // Read first: every job that reaches back before this time is then among those received.
    const std::int64_t settled_ns = core_.settled_ns.load(std::memory_order_acquire);
    const bool worked = receive();
    if (worked) {
      follow_sinks();
      deliver_pending();
    }
    const std::int64_t now_ns = steady_ns();
    if (worked) worked_ns = now_ns;
    const bool sleeps = !worked && (!core_.on_gpu || now_ns - worked_ns >= kLingerNs);
    if (sleeps || now_ns - tended_ns >= kTendEveryNs) {
      tended_ns = now_ns;
      timeline_.settle(settled_ns);
      tend_notes();
      tend_announcements();
    }
    if (sleeps) {
      core_.delivery_bell.wait(watched_.empty() ? 100ms : 10ms);
    } else if (!worked) {
      relax();
    }
  }
}

/// Called after work has been taken in, so that a source attached after a change in the sinks is
/// never routed as before it.
void Delivery::follow_sinks() {
  if (router_.refresh()) reporter_.find_wanted_stages();
}

bool Delivery::needs_slots() const {
  return router_.wants_frames() || core_.feeds.is_newer_than(router_.feeds()) ||
         gives_records(core_.graph.source.kind) || core_.mailbox->snapshots > 0;
}

bool Delivery::receive() {
  bool any = false;
  while (Job* job = core_.done_jobs.pop()) {
    any = true;
    timeline_.add(*job);
    batch_size_.observe(static_cast<double>(job->items.size()));
    if (!needs_slots()) {
      for (const Job::Member& member : job->items) claim_lines(member.item.slot.get());
      for (Job::Member& member : job->items) member.item.slot.reset();
    }
    pending_.insert(std::ranges::upper_bound(pending_, job->serial, {}, &Job::serial), job);
  }
  return any;
}

/// One pass is enough, since a run only ever waits for one in a job with a lower serial.
void Delivery::deliver_pending() {
  std::size_t kept = 0;
  for (Job* job : pending_) {
    deliver(*job);
    if (std::ranges::all_of(job->runs, &Job::Run::delivered)) {
      recycle(*job);
    } else {
      pending_[kept++] = job;
    }
  }
  pending_.resize(kept);
}

void Delivery::deliver(Job& job) {
  due_.clear();
  for (Job::Run& run : job.runs) {
    if (run.delivered || run.ticket != run.source->delivered.next_ticket) continue;
    if (!job.lost) reporter_.report_run(job, run);
    run.source->delivered.next_ticket += run.count;
    run.delivered = true;
    due_.push_back(&run);
  }
  router_.flush();
  if (job.times_stages) reporter_.note_host_times();

  // Counted only now, so that whoever sees an item as processed finds its records with the sinks.
  const std::int64_t now_ns = steady_ns();
  for (const Job::Run* run : due_) {
    run->source->delivered.time_ns.store(job.items[run->first + run->count - 1].item.time_ns,
                                         std::memory_order_release);
    if (job.lost) {
      run->source->ring.count_lost(run->count);
      continue;
    }
    for (const Job::Member& member : std::span(job.items).subspan(run->first, run->count)) {
      latency_seconds_.observe(to_seconds(now_ns - member.item.arrival_ns));
      if (!is_video_) continue;
      const std::int64_t read_ns = member.item.read_ns;
      arrival_latency_seconds_.observe(
          to_seconds(now_ns - (read_ns != 0 ? read_ns : member.item.arrival_ns)));
    }
    run->source->ring.count_processed(run->count);
  }
  if (job.lost && !job.failure.empty() && now_ns - logged_loss_ns_ >= kNsPerSecond) {
    logged_loss_ns_ = now_ns;
    log(LogLevel::error, "pipeline ", core_.options.name, " drops items: ", job.failure);
  }
}

void Delivery::recycle(Job& job) {
  job.items.clear();
  job.runs.clear();
  job.spans.clear();
  job.failure.clear();
  job.failed_stages = 0;
  core_.free_jobs.push(&job);
  core_.dispatcher_bell.ring();
}

/// Notes with an item behind them go out with that item. This is for those with none.
void Delivery::tend_notes() {
  if (core_.has_notes) {
    const std::lock_guard lock(core_.sources_mutex);
    watched_.insert(watched_.end(), core_.with_notes.begin(), core_.with_notes.end());
    core_.with_notes.clear();
    core_.has_notes = false;
    std::ranges::sort(watched_);
    watched_.erase(std::unique(watched_.begin(), watched_.end()), watched_.end());
  }
  follow_sinks();
  std::erase_if(watched_, [this](const std::shared_ptr<SourcePort>& source) {
    while (const auto note = source->ring.due_note()) {
      reporter_.report_note(*source, *note);
      if (note->is_last) router_.keep(source);
      router_.flush();
      if (note->is_last) source->retire();
    }
    return !source->ring.has_notes();
  });
}

void Delivery::tend_announcements() {
  if (core_.mailbox->is_settled()) return;
  const auto announcements = core_.mailbox->take();
  for (const auto& [source, data] : announcements) {
    reporter_.report_announcement(*source, *data.begin());
    if (source->is_retired()) router_.keep(source);
  }
  router_.flush();
  core_.mailbox->settle(announcements.size());
}

}  // namespace penstock
