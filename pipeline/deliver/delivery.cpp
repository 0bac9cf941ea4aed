#include "pipeline/deliver/delivery.hpp"

#include <algorithm>

#include "pipeline/api/log.hpp"
#include "pipeline/device/thread.hpp"
#include "pipeline/intake/handover.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t kTendEveryNs = 1'000'000;
/// Waking this thread costs the dispatcher a system call, so between close jobs it stays up.
constexpr std::int64_t kLingerNs = 50'000;
/// A source is behind once more of it arrives while its host stages have been at work for this
/// long, or once so many of its steps wait for them. Waiting frames may hold much memory.
constexpr std::int64_t kBehindAfterNs = 5'000'000;
constexpr std::size_t kBehindAfterSteps = 48;
constexpr std::size_t kBehindAfterFrames = 4;
/// Parcels are made so many at a time, so that a moment's rush seldom allocates.
constexpr int kParcelsAtOnce = 8;
/// A job's records are shared out among helpers from this size on, if its runs are this long on
/// average. With less, moving them between cores costs more than making them.
constexpr std::size_t kLeastSharedItems = 128;
constexpr std::uint32_t kLeastSharedRun = 8;
/// Routing stays with one thread, which more helpers than this would only outrun.
constexpr std::uint32_t kMostHelpers = 3;
constexpr std::uint32_t kCoresForAHelper = 4;

bool has_turn(const Job::Run& run) {
  return !run.delivered && run.ticket == run.source->delivered.next_ticket;
}

bool has_parcels(const SourcePort& source) {
  return source.delivered.filling || source.delivered.at_host_since_ns;
}

}  // namespace

Delivery::Delivery(Intake& intake, JobLoop& jobs, Feeds& feeds)
    : plan_(intake.plan),
      intake_(intake),
      jobs_(jobs),
      feeds_(feeds),
      router_(intake, feeds),
      timeline_(plan_),
      reporter_(plan_),
      outlet_(plan_, router_, timeline_) {
  pending_.reserve(plan_.limits.jobs);
  reporter_.find_wanted_stages(router_);
  if (std::ranges::any_of(plan_.graph.nodes, [](const auto& node) { return node.on_host; })) {
    host_ = std::make_unique<HostPool>(plan_.graph, intake.delivery_bell);
  }
  if (plan_.limits.max_batch >= kLeastSharedItems) {
    const std::uint32_t most_runs = plan_.limits.jobs * (plan_.limits.max_batch / kLeastSharedRun);
    shared_runs_.reserve(most_runs);
    const std::uint32_t helpers =
        std::clamp(std::thread::hardware_concurrency() / kCoresForAHelper, 1U, kMostHelpers);
    crew_.emplace(helpers, most_runs, [this](std::uint32_t number) {
      const auto [job, run] = shared_runs_[number];
      reporter_.add_run(*run->source->delivered.filling, **job, *run);
    });
  }
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void Delivery::stop() {
  if (!thread_.joinable()) return;
  thread_.request_stop();
  intake_.delivery_bell.ring();
  thread_.join();
  host_.reset();
}

void Delivery::read(PipelineStats& stats) const {
  stats.batch_size = batch_size_.read();
  for (const auto& node : plan_.graph.nodes) {
    StageStats& stage = stats.stages.emplace_back(StageStats{.name = node.name});
    if (node.needs.object_rows > 0) stage.uncropped = reporter_.uncropped(stats.stages.size() - 1);
  }
  outlet_.read(stats);
  timeline_.read(stats);
}

void Delivery::run(const std::stop_token& stop) {
  name_this_thread("delivery");
  std::int64_t worked_ns = 0;
  std::int64_t tended_ns = 0;
  while (!stop.stop_requested()) {
    // Read first: every job that reaches back before this time is then among those received.
    const std::int64_t settled_ns = jobs_.settled_ns.load(std::memory_order_acquire);
    bool worked = collect_from_host();
    if (receive()) {
      worked = true;
      follow_sinks();
      deliver_pending();
    }
    const std::int64_t now_ns = steady_ns();
    if (worked) worked_ns = now_ns;
    const bool sleeps = !worked && (!plan_.on_gpu || now_ns - worked_ns >= kLingerNs);
    if (sleeps || now_ns - tended_ns >= kTendEveryNs) {
      tended_ns = now_ns;
      timeline_.settle(settled_ns);
      tend_notes();
      tend_requests();
    }
    if (sleeps) {
      intake_.delivery_bell.wait(!handovers_.empty() ? 1ms : watched_.empty() ? 100ms : 10ms);
    } else if (!worked) {
      relax();
    }
  }
}

/// Called after work has been taken in, so that a source attached after a change in the sinks is
/// never routed as before it.
void Delivery::follow_sinks() {
  if (router_.refresh()) reporter_.find_wanted_stages(router_);
}

bool Delivery::needs_slots() const {
  const auto wants_media = [](const StageGraph::Node& node) {
    return node.on_host && node.on_host->wants_media();
  };
  return std::ranges::any_of(plan_.graph.nodes, wants_media) || router_.wants_frames() ||
         feeds_.is_newer_than(router_.feeds()) || gives_records(plan_.graph.source.kind) ||
         intake_.mailbox->snapshots > 0;
}

bool Delivery::receive() {
  bool any = false;
  while (Job* job = jobs_.done.pop()) {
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
  // Only a thread that has fallen behind takes help, since helpers poll.
  for (bool shares = crew_ && pending_.size() > 1; shares;) shares = deliver_with_help();
  for (Job*& job : pending_) {
    if (!job) continue;
    deliver(*job);
    recycle_if_over(job);
  }
  std::erase(pending_, nullptr);
}

void Delivery::deliver(Job& job) {
  for (Job::Run& run : job.runs) {
    if (!has_turn(run)) continue;
    reporter_.add_run(parcel_of(*run.source), job, run);
    end_run(run);
  }
  flush();
  if (job.lost && !job.failure.empty() && loss_log_.is_due()) {
    log(LogLevel::error, "pipeline ", plan_.options.name, " drops items: ", job.failure);
  }
}

/// No two runs of one source have their turn at once, so the helpers share nothing. They make the
/// later jobs' records while this thread routes the earlier ones'.
bool Delivery::deliver_with_help() {
  shared_runs_.clear();
  for (Job*& job : pending_) {
    if (!job || job->lost ||
        job->items.size() < std::max(kLeastSharedItems, kLeastSharedRun * job->runs.size()))
      continue;
    for (Job::Run& run : job->runs) {
      if (!has_turn(run)) continue;
      parcel_of(*run.source);
      shared_runs_.push_back({&job, &run});
    }
  }
  if (shared_runs_.empty()) return false;
  crew_->share(static_cast<std::uint32_t>(shared_runs_.size()), [this](std::uint32_t number) {
    const auto [job, run] = shared_runs_[number];
    end_run(*run);
    if (number + 1 < shared_runs_.size() && shared_runs_[number + 1].job == job) return;
    flush();
    recycle_if_over(*job);
  });
  return true;
}

void Delivery::end_run(Job::Run& run) {
  SourcePort& source = *run.source;
  source.delivered.next_ticket += run.count;
  run.delivered = true;
  run.binding.reset();  // The job may wait for its other runs for longer than the source stays.
  pass_on(source);
}

void Delivery::recycle_if_over(Job*& job) {
  if (!std::ranges::all_of(job->runs, &Job::Run::delivered)) return;
  job->items.clear();
  job->runs.clear();
  job->spans.clear();
  job->failure.clear();
  job->failed_stages = 0;
  jobs_.free.push(std::exchange(job, nullptr));
  intake_.dispatcher_bell.ring();
}

Parcel& Delivery::parcel_of(SourcePort& source) {
  Parcel*& parcel = source.delivered.filling;
  if (parcel) return *parcel;
  if (spare_parcels_.empty()) {
    spare_parcels_.reserve(parcels_.size() + kParcelsAtOnce);
    for (int made = 0; made < kParcelsAtOnce; ++made) {
      spare_parcels_.push_back(&parcels_.emplace_back(plan_.graph));
    }
  }
  parcel = spare_parcels_.back();
  spare_parcels_.pop_back();
  parcel->source = &source;
  return *parcel;
}

void Delivery::pass_on(SourcePort& source) {
  auto& delivered = source.delivered;
  if (!host_) return send(*std::exchange(delivered.filling, nullptr));
  const bool holds_frames = plan_.graph.source.kind == Kind::video && needs_slots();
  if (!delivered.at_host_since_ns) {
    delivered.at_host_since_ns = steady_ns();
    for_host_.push(*std::exchange(delivered.filling, nullptr));
  } else if (delivered.filling->steps.size() >=
                 (holds_frames ? kBehindAfterFrames : kBehindAfterSteps) ||
             steady_ns() - *delivered.at_host_since_ns > kBehindAfterNs) {
    source.scheduled.is_behind = true;
  }
}

void Delivery::send(Parcel& parcel) {
  outlet_.send(parcel);
  spare_parcels_.push_back(&parcel);
}

bool Delivery::collect_from_host() {
  ParcelQueue done = host_ ? host_->take_done() : ParcelQueue();
  if (done.empty()) return false;
  follow_sinks();
  while (!done.empty()) {
    Parcel& parcel = done.pop();
    SourcePort& source = *parcel.source;
    source.delivered.at_host_since_ns.reset();
    if (source.delivered.filling) pass_on(source);
    if (source.scheduled.is_behind) {
      source.scheduled.is_behind = false;
      intake_.has_caught_up = true;
      intake_.dispatcher_bell.ring();
    }
    send(parcel);  // Last, since the source may retire.
  }
  flush();
  return true;
}

void Delivery::flush() {
  if (host_) host_->submit(for_host_);
  outlet_.flush();
}

/// Notes with an item behind them go out with that item. This is for those with none.
void Delivery::tend_notes() {
  if (intake_.take_watched(watched_)) {
    std::ranges::sort(watched_);
    watched_.erase(std::unique(watched_.begin(), watched_.end()), watched_.end());
  }
  follow_sinks();
  std::erase_if(watched_, [this](const std::shared_ptr<SourcePort>& source) {
    if (!source->is_in(intake_)) return true;
    // One parcel at a time, or a source that flaps behind a stuck stage would fill the memory.
    while (!source->delivered.filling) {
      const std::optional<Note> note = source->ring.due_note();
      if (!note) break;
      reporter_.add_note(parcel_of(*source), *note);
      pass_on(*source);
      flush();
    }
    return !source->ring.has_notes();
  });
}

void Delivery::tend_requests() {
  if (!intake_.mailbox->is_settled()) {
    std::vector<Mailbox::Request> requests = intake_.mailbox->take();
    follow_sinks();
    for (Mailbox::Request& request : requests) {
      const std::shared_ptr<SourcePort> source = request.source;
      if (request.handover) {
        handovers_.push_back(std::move(request));
      } else if (source->is_in(intake_)) {
        outlet_.announce(source, *request.data.begin());
      } else {
        source->request(std::move(request));
      }
    }
    flush();
    intake_.mailbox->settle(requests.size());
  }
  std::erase_if(handovers_, [this](const Mailbox::Request& request) {
    return try_handover(*request.source, *request.handover);
  });
}

bool Delivery::try_handover(SourcePort& source, Handover& handover) {
  if (handover.is_given_up()) return true;
  if (has_parcels(source) || !source.ring.is_at_rest()) {
    intake_.ask_for_sweep();
    return false;
  }
  if (!handover.begin()) return true;
  if (!source.is_retired()) {
    // The stages that end do so here and now, while this pipeline still has the source.
    Parcel& parcel = parcel_of(source);
    source.delivered.filling = nullptr;
    reporter_.add_closing(
        parcel, {.stages = handover.carry_over(), .finishes_device = true, .finishes_host = true});
    run_host_stages(plan_.graph, parcel);
    send(parcel);
    if (&handover.target() != &intake_) {
      router_.keep_for_others(source.shared_from_this(),
                              dynamic_cast<const Feeds&>(handover.target().sinks));
    }
    flush();
  }
  handover.complete();
  return true;
}

}  // namespace penstock
