#include "pipeline/runtime/scheduler.hpp"

#include <algorithm>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/runtime/sink_runner.hpp"

namespace penstock {
namespace {

/// A source may give this many of its queued items to a job, or an eighth of a job if that is more.
/// That spreads the cost of a visit, and lets adjacent slots go up in one copy.
constexpr std::uint32_t kMinShare = 8;
constexpr std::size_t kYieldingJobBytes = std::size_t{4} << 20;
/// Timestamps between stages cost a kernel each, so only this often does a job carry them.
constexpr std::int64_t kTimeStagesEveryNs = 2'000'000;
constexpr std::int64_t kSuspectAfterNs = 20'000'000;
constexpr std::int64_t kMaxUnsettledNs = kNsPerSecond;

void wait_for(Lane& lane) {
  try {
    lane.stream().synchronize();
  } catch (const DeviceError& error) {
    log(LogLevel::debug, "a lane has stopped: ", error.what());
  }
}

}  // namespace

Scheduler::Scheduler(Core& core) : core_(core), places_(core.limits.lanes) {
  for (Place& place : places_) place.lane = std::make_unique<Lane>(core);
  earlier_.reserve(places_.size());
  has_state_ = std::ranges::any_of(core.graph.nodes,
                                   [](const auto& node) { return node.needs.state_bytes > 0; });
  for (const auto& segment : core.graph.segments) {
    if (segment.gated) gated_stages_.push_back(*segment.gated);
  }
}

Scheduler::~Scheduler() {
  for (Place& place : places_) wait_for(*place.lane);
}

bool Scheduler::complete() {
  bool any = false;
  for (Place& place : places_) {
    Lane& lane = *place.lane;
    if (!lane.job() || !lane.segment_is_done()) continue;
    any = true;
    lane.job()->seen_ns = steady_ns();
    if (lane.advance()) continue;
    --busy_lanes_;
    hand_over(lane.release());
  }
  return any;
}

bool Scheduler::dispatch(bool yield_link) {
  collect();
  if (!waiting_since_ns_ || busy_lanes_ == places_.size()) return false;
  if (!next_job_) next_job_ = core_.free_jobs.pop();
  if (!next_job_) return false;

  const Choice choice = choose();
  Job& job = *next_job_;
  const std::size_t max_bytes = core_.limits.max_job_bytes;
  fill(job, places_[choice.queue].ready,
       yield_link ? std::min(max_bytes, kYieldingJobBytes) : max_bytes);
  job.ready_ns = *waiting_since_ns_;
  if (ready_sources_ == 0) waiting_since_ns_.reset();
  if (job.items.empty()) return true;

  job.serial = ++serial_;
  job.lane = choice.lane;
  job.stolen = choice.lane != choice.queue;
  look_ahead();
  launch(job);
  return true;
}

/// A launch takes some 3 µs, in which what the next job needs can arrive from the other cores.
void Scheduler::look_ahead() {
  next_job_ = core_.free_jobs.pop();
  if (next_job_) {
    claim_lines(&next_job_->items, sizeof(Job) - sizeof(Job::first_lines));
    for (const void* line : next_job_->first_lines) claim_lines(line);
  }
  if (ready_sources_ > 0) places_[choose().queue].ready.front().ring.expect_take();
}

/// Takes in the sources that have become ready, and keeps `waiting_since_ns_`.
void Scheduler::collect() {
  std::optional<std::int64_t> since_ns;
  const bool was_empty = ready_sources_ == 0;
  if (core_.newly_listed.load(std::memory_order_relaxed)) {
    SourceQueue oldest_first;
    SourcePort* source = core_.newly_listed.exchange(nullptr, std::memory_order_acquire);
    while (source) oldest_first.push_front(*std::exchange(source, source->scheduled.next));
    if (was_empty) since_ns = oldest_first.front().ring.listed_ns();
    while (!oldest_first.empty()) queue_at_home(oldest_first.pop());
  }
  if (!held_.empty() && !a_sink_is_full()) {
    while (!held_.empty()) queue_at_home(held_.pop());
  }
  if (core_.paused.load(std::memory_order_relaxed) && !core_.flushing) {
    waiting_since_ns_.reset();
  } else if (ready_sources_ > 0 && !waiting_since_ns_) {
    waiting_since_ns_ = since_ns ? *since_ns : steady_ns();
  }
}

void Scheduler::queue_at_home(SourcePort& source) {
  source.scheduled.queued_at_job = serial_;
  places_[source.scheduled.home].ready.push(source);
  ++ready_sources_;
}

bool Scheduler::a_sink_is_full() const {
  return std::ranges::any_of(core_.sinks, &SinkRunner::holds_back) && !core_.flushing;
}

/// A free lane serves its own queue, where a source's previous job is known to be done. It steals
/// if that is empty, or if another queue has waited a whole round longer.
Scheduler::Choice Scheduler::choose() const {
  const auto since = [this](std::uint32_t place) {
    return places_[place].ready.front().scheduled.queued_at_job;
  };
  const auto lanes = static_cast<std::uint32_t>(places_.size());
  std::optional<std::uint32_t> oldest;
  std::optional<std::uint32_t> oldest_own;
  std::optional<std::uint32_t> idle;
  for (std::uint32_t place = 0; place < lanes; ++place) {
    const bool is_free = places_[place].lane->job() == nullptr;
    if (places_[place].ready.empty()) {
      if (is_free && (!idle || places_[place].launched_ns < places_[*idle].launched_ns)) {
        idle = place;
      }
      continue;
    }
    if (!oldest || since(place) < since(*oldest)) oldest = place;
    if (is_free && (!oldest_own || since(place) < since(*oldest_own))) oldest_own = place;
  }
  const std::uint32_t neediest = oldest.value_or(0);
  if (oldest_own && since(*oldest_own) <= since(neediest) + lanes)
    return {*oldest_own, *oldest_own};
  return {idle.value_or(oldest_own.value_or(0)), neediest};
}

/// Goes once round the queue, each source giving its share of the room that is left.
void Scheduler::fill(Job& job, SourceQueue& queue, std::size_t max_bytes) {
  Room room{core_.limits.max_batch, core_.limits.max_rows, max_bytes};
  const bool hold = a_sink_is_full();
  for (std::uint32_t left = queue.size(); left > 0 && room.items > 0; --left) {
    SourcePort& source = queue.pop();
    --ready_sources_;
    if (hold && source.ring.blocks()) {
      held_.push(source);
      continue;
    }
    const std::uint32_t share =
        std::max({kMinShare, core_.limits.max_batch / 8, (room.items + left - 1) / left});
    // A source that comes back neither listed nor with items may be gone the next moment.
    const Ring::Taken taken = source.ring.take(source, share, room, job);
    if (taken.job_is_full && taken.items == 0) {
      queue.push_front(source);  // It keeps its turn, or small items would crowd out large ones.
      ++ready_sources_;
    } else if (taken.still_listed) {
      queue_at_home(source);
    }
    if (taken.job_is_full) break;
  }
}

/// Joins the job to its sources' past: what it must wait on, reset or run regardless. Jobs are
/// formed in order, so none of this depends on lanes or timing.
void Scheduler::link(Job& job) {
  earlier_.clear();
  for (const Job::Run& run : job.runs) {
    Binding& binding = *run.binding;
    Lane* previous = places_[binding.last_lane].lane.get();
    if (has_state_ && previous->holds_state_of(binding.last_job) &&
        std::ranges::count(earlier_, previous) == 0) {
      earlier_.push_back(previous);
    }
    binding.last_job = job.serial;
    binding.last_lane = job.lane;
    for (Job::Member& member : std::span(job.items).subspan(run.first, run.count)) {
      const Item& item = member.item;
      member.reset = !std::exchange(binding.started, true);
      member.after_gap = !member.reset && item.position != binding.next_position;
      binding.next_position = item.position + item.length;
      for (const int stage : gated_stages_) {
        Binding::PerStage& gate = binding.stages[stage];
        // The first item always passes, so that a skipped one has a result to repeat.
        if (member.reset || (gate.at_least_every_ns &&
                             item.pts_ns - gate.last_forced_ns >= *gate.at_least_every_ns)) {
          gate.last_forced_ns = item.pts_ns;
          member.overdue_stages |= std::uint64_t{1} << stage;
        }
      }
    }
  }
}

void Scheduler::launch(Job& job) {
  job.lost = abandoned_;
  if (job.lost) return hand_over(job);

  Place& place = places_[job.lane];
  job.launched_ns = steady_ns();
  try {
    place.lane->make_room(job);
  } catch (const std::runtime_error& error) {
    job.lost = true;
    job.failure = error.what();
    return hand_over(job);
  }
  link(job);
  job.times_stages = core_.options.on_job || job.launched_ns - last_timed_ns_ >= kTimeStagesEveryNs;
  if (job.times_stages) {
    last_timed_ns_ = job.launched_ns;
    core_.active_ns.store(job.launched_ns, std::memory_order_relaxed);
  }
  place.launched_before_ns = std::exchange(place.launched_ns, job.launched_ns);
  if (job.stolen) core_.steals.add();
  ++busy_lanes_;
  place.lane->start(job, earlier_);
  if (place.lane->uses_copy_engine()) last_copy_ns_ = job.launched_ns;
}

void Scheduler::hand_over(Job& job) {
  core_.done_jobs.push(&job);
  core_.delivery_bell.ring();
}

std::int64_t Scheduler::tend(std::int64_t now_ns) {
  collect();
  std::int64_t oldest_ns = 0;
  std::int64_t settled_ns = now_ns;
  for (Place& place : places_) {
    // A lane's next job accounts for the wait before it, back to the start of the one before.
    if (const Job* job = place.lane->job()) {
      settled_ns = std::min(settled_ns, std::max(job->ready_ns, place.launched_before_ns));
      oldest_ns = std::max(oldest_ns, now_ns - job->launched_ns);
      if (now_ns - job->launched_ns > kSuspectAfterNs) place.lane->stream().check();
    } else if (waiting_since_ns_) {
      settled_ns = std::min(
          settled_ns, std::max({*waiting_since_ns_, place.launched_ns, now_ns - kMaxUnsettledNs}));
    }
  }
  // Another thread may have met a fault in the context while no job was there to show it.
  if (busy_lanes_ == 0 && !abandoned_ && now_ns - checked_ns_ >= kNsPerSecond) {
    checked_ns_ = now_ns;
    places_.front().lane->stream().check();
  }
  core_.settled_ns.store(settled_ns, std::memory_order_release);
  return oldest_ns;
}

void Scheduler::abandon() {
  abandoned_ = true;
  for (Place& place : places_) {
    if (!place.lane->job()) continue;
    wait_for(*place.lane);  // Not every fault stops the other lanes, which use the jobs' memory.
    Job& job = place.lane->release();
    job.lost = true;
    hand_over(job);
  }
  busy_lanes_ = 0;
}

}  // namespace penstock
