#include "pipeline/schedule/scheduler.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

/// A source may give this many of its queued items to a job, or an eighth of a job if that is more.
/// That spreads the cost of a visit, and lets adjacent slots go up in one copy.
constexpr std::uint32_t kMinShare = 8;
constexpr std::size_t kYieldingJobBytes = std::size_t{4} << 20;
/// Timestamps between stages cost a kernel each, so only this often is a job asked for them.
constexpr std::int64_t kTimeStagesEveryNs = 2'000'000;
/// While there are jobs to start, completions are gathered for this long and taken together.
constexpr std::int64_t kLookEveryNs = 20'000;
constexpr std::int64_t kSuspectAfterNs = 20'000'000;
constexpr std::int64_t kMaxUnsettledNs = kNsPerSecond;

constexpr std::uint32_t bit(std::uint32_t lane) {
  return 1U << lane;
}

template <class Visit>
void for_each_in(std::uint32_t lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(static_cast<std::uint32_t>(std::countr_zero(lanes)));
}

void wait_for(Lane& lane) {
  try {
    lane.synchronize();
  } catch (const DeviceError& error) {
    log(LogLevel::debug, "a lane has stopped: ", error.what());
  }
}

}  // namespace

Scheduler::Scheduler(Intake& intake, JobLoop& jobs, Submitter& submitter)
    : plan_(intake.plan),
      intake_(intake),
      jobs_(jobs),
      places_(plan_.limits.lanes),
      all_lanes_(~LaneSet{0} >> (kMaxLanes - plan_.limits.lanes)) {
  static_assert(kMaxLanes == std::numeric_limits<LaneSet>::digits);
  for (Place& place : places_)
    place.lane = std::make_unique<Lane>(plan_, submitter, intake.dispatcher_bell, counts_);
  earlier_.reserve(places_.size());
  spare_jobs_.reserve(plan_.limits.jobs);
  has_state_ = std::ranges::any_of(plan_.graph.nodes,
                                   [](const auto& node) { return node.needs.state_bytes > 0; });
  for (const auto& segment : plan_.graph.segments) {
    if (segment.gated) gated_stages_.push_back(*segment.gated);
  }
}

Scheduler::~Scheduler() {
  for (Place& place : places_) wait_for(*place.lane);
}

bool Scheduler::complete(std::int64_t now_ns) {
  if (can_start() && next_job_ && now_ns - looked_ns_ < kLookEveryNs) return false;
  looked_ns_ = now_ns;
  LaneSet done = 0;
  for_each_in(busy_,
              [&](std::uint32_t index) { done |= awaited_[index].has_come() ? bit(index) : 0; });
  if (done == 0) return false;
  const std::int64_t seen_ns = steady_ns();
  collect_jobs();
  for_each_in(done, [&](std::uint32_t index) {
    Lane& lane = *places_[index].lane;
    lane.job()->seen_ns = seen_ns;
    if (lane.advance()) {
      awaited_[index] = lane.awaited();
    } else {
      busy_ &= ~bit(index);
      jobs_.done.push(&lane.release());
    }
  });
  intake_.delivery_bell.ring();
  return true;
}

bool Scheduler::dispatch(std::int64_t now_ns, Traffic traffic) {
  collect();
  if (!can_start()) return false;
  if (!next_job_) next_job_ = take_spare_job();
  if (!next_job_) return false;

  const Choice choice = choose(all_lanes_ & ~busy_);
  Job& job = *next_job_;
  const std::size_t max_bytes = plan_.limits.max_job_bytes;
  fill(job, places_[choice.queue].ready,
       traffic.yield_link ? std::min(max_bytes, kYieldingJobBytes) : max_bytes);
  note_front(choice.queue);
  job.ready_ns = *waiting_since_ns_;
  if (ready_sources_ == 0) waiting_since_ns_.reset();
  if (job.items.empty()) return true;

  job.serial = ++serial_;
  job.lane = choice.lane;
  job.launched_ns = now_ns;
  job.stolen = choice.lane != choice.queue;
  job.is_alone = traffic.is_idle && ready_sources_ == 0;
  look_ahead(job.lane);
  launch(job);
  return true;
}

void Scheduler::collect_jobs() {
  while (Job* job = jobs_.free.pop()) spare_jobs_.push_back(job);
}

/// The one that came back last, so that no more result buffers are in the caches than need be.
Job* Scheduler::take_spare_job() {
  if (spare_jobs_.empty()) collect_jobs();
  if (spare_jobs_.empty()) return nullptr;
  Job* job = spare_jobs_.back();
  spare_jobs_.pop_back();
  return job;
}

/// A launch takes some 3 µs, in which what the next job needs can arrive from the other cores.
void Scheduler::look_ahead(std::uint32_t taken_lane) {
  next_job_ = take_spare_job();
  if (next_job_) {
    claim_lines(&next_job_->items, sizeof(Job) - sizeof(Job::first_lines));
    for (const void* line : next_job_->first_lines) claim_lines(line);
  }
  const LaneSet free = all_lanes_ & ~busy_ & ~bit(taken_lane);
  if (free == 0 || with_ready_ == 0) return;
  const Choice next = choose(free);
  places_[next.queue].ready.front().ring.expect_take();
  places_[next.lane].lane->expect_job();
}

/// Takes in the sources that have become ready, and keeps `waiting_since_ns_`.
void Scheduler::collect() {
  std::optional<std::int64_t> since_ns;
  const bool was_empty = ready_sources_ == 0;
  if (SourcePort* source = intake_.take_listed()) {
    SourceQueue oldest_first;
    while (source) oldest_first.push_front(*std::exchange(source, source->scheduled.next));
    if (was_empty) since_ns = oldest_first.front().ring.listed_ns();
    while (!oldest_first.empty()) queue_at_home(oldest_first.pop());
  }
  if (intake_.has_caught_up.load(std::memory_order_relaxed) &&
      intake_.has_caught_up.exchange(false)) {
    while (!behind_.empty()) queue_at_home(behind_.pop());
  }
  if (!held_.empty() && !a_sink_is_full()) {
    while (!held_.empty()) queue_at_home(held_.pop());
  }
  if (intake_.paused.load(std::memory_order_relaxed) && !intake_.flushing) {
    waiting_since_ns_.reset();
  } else if (ready_sources_ > 0 && !waiting_since_ns_) {
    waiting_since_ns_ = since_ns ? *since_ns : steady_ns();
  }
}

void Scheduler::queue_at_home(SourcePort& source) {
  source.scheduled.queued_at_job = serial_;
  places_[source.scheduled.home].ready.push(source);
  ++ready_sources_;
  if ((with_ready_ & bit(source.scheduled.home)) == 0) note_front(source.scheduled.home);
}

void Scheduler::note_front(std::uint32_t place) {
  const SourceQueue& queue = places_[place].ready;
  with_ready_ &= ~bit(place);
  if (queue.empty()) return;
  with_ready_ |= bit(place);
  ready_since_[place] = queue.front().scheduled.queued_at_job;
}

bool Scheduler::a_sink_is_full() const {
  return intake_.sinks.holds_back() && !intake_.flushing;
}

/// Lets go of the sources whose rings are empty or parked, which a pause or a full sink would keep.
void Scheduler::sweep() {
  const auto sweep_queue = [this](SourceQueue& queue) {
    for (std::uint32_t left = queue.size(); left > 0; --left) {
      SourcePort& source = queue.pop();
      const Ring::Swept swept = source.ring.sweep();
      if (swept != Ring::Swept::unlisted) queue.push(source);
      if (swept == Ring::Swept::locked) intake_.wants_sweep = true;
    }
  };
  sweep_queue(held_);
  sweep_queue(behind_);
  ready_sources_ = 0;
  for (std::uint32_t place = 0; place < places_.size(); ++place) {
    sweep_queue(places_[place].ready);
    ready_sources_ += places_[place].ready.size();
    note_front(place);
  }
  if (ready_sources_ == 0) waiting_since_ns_.reset();
}

/// A free lane serves its own queue, where a source's previous job is known to be done. It steals
/// if that is empty, or if another queue has waited a whole round longer.
Scheduler::Choice Scheduler::choose(LaneSet free) const {
  // The lane goes in the low bits of its key, which leaves the loop no branch to mispredict.
  const auto least = [](LaneSet lanes, auto key) {
    std::uint64_t best = std::numeric_limits<std::uint64_t>::max();
    for_each_in(lanes,
                [&](std::uint32_t lane) { best = std::min(best, key(lane) * kMaxLanes + lane); });
    return static_cast<std::uint32_t>(best % kMaxLanes);
  };
  const auto since = [this](std::uint32_t lane) { return ready_since_[lane]; };
  const auto last_used = [this](std::uint32_t lane) { return places_[lane].last_job; };
  const std::uint32_t neediest = least(with_ready_, since);
  if ((free & bit(neediest)) != 0) return {neediest, neediest};
  if ((free & with_ready_) != 0) {
    const std::uint32_t own = least(free & with_ready_, since);
    if (since(own) <= since(neediest) + places_.size()) return {own, own};
    if ((free & ~with_ready_) == 0) return {own, neediest};
  }
  return {least(free & ~with_ready_, last_used), neediest};
}

/// Goes once round the queue, each source giving its share of the room that is left.
void Scheduler::fill(Job& job, SourceQueue& queue, std::size_t max_bytes) {
  Room room{plan_.limits.max_batch, plan_.limits.max_rows, max_bytes};
  const bool hold = a_sink_is_full();
  for (std::uint32_t left = queue.size(); left > 0 && room.items > 0; --left) {
    SourcePort& source = queue.pop();
    --ready_sources_;
    if (hold && source.ring.blocks()) {
      held_.push(source);
      continue;
    }
    if (source.scheduled.is_behind) {
      behind_.push(source);
      continue;
    }
    const std::uint32_t share =
        std::max({kMinShare, plan_.limits.max_batch / 8, (room.items + left - 1) / left});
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
      // A damaged picture must not get into a stage's state. Before the first whole one there is no
      // result to repeat, so each runs as a first item.
      member.reset = !binding.started;
      member.skips_all = item.damaged && binding.started;
      binding.started = binding.started || !item.damaged;
      if (member.skips_all) continue;
      member.fresh_stages = std::exchange(binding.fresh_stages, 0);
      member.after_gap = !member.reset && item.position != binding.next_position;
      binding.next_position = item.position + item.length;
      for (const int stage : gated_stages_) {
        Binding::PerStage& gate = binding.stages[stage];
        // The first item always passes, so that a skipped one has a result to repeat.
        if (member.reset || (member.fresh_stages & stage_bit(stage)) != 0 ||
            (gate.at_least_every_ns &&
             item.pts_ns - gate.last_forced_ns >= *gate.at_least_every_ns)) {
          gate.last_forced_ns = item.pts_ns;
          member.overdue_stages |= stage_bit(stage);
        }
      }
    }
  }
}

void Scheduler::launch(Job& job) {
  job.lost = abandoned_;
  if (job.lost) return hand_over(job);

  Place& place = places_[job.lane];
  try {
    place.lane->make_room(job);
  } catch (const std::runtime_error& error) {
    job.lost = true;
    job.failure = error.what();
    return hand_over(job);
  }
  link(job);
  job.times_stages = plan_.options.on_job || job.launched_ns - last_timed_ns_ >= kTimeStagesEveryNs;
  if (job.times_stages) {
    last_timed_ns_ = job.launched_ns;
    intake_.active_ns.store(job.launched_ns, std::memory_order_relaxed);
  }
  place.last_job = job.serial;
  place.launched_before_ns = std::exchange(place.launched_ns, job.launched_ns);
  if (job.stolen) counts_.steals.add();
  busy_ |= bit(job.lane);
  place.lane->start(job, earlier_);
  awaited_[job.lane] = place.lane->awaited();
  if (place.lane->needs_copy_engine()) last_copy_ns_ = job.launched_ns;
}

void Scheduler::hand_over(Job& job) {
  jobs_.done.push(&job);
  intake_.delivery_bell.ring();
}

std::int64_t Scheduler::tend(std::int64_t now_ns) {
  const bool sweeps = intake_.wants_sweep && intake_.wants_sweep.exchange(false);
  intake_.sinks.holds_back();
  collect();
  if (sweeps) sweep();
  std::int64_t oldest_ns = 0;
  std::int64_t settled_ns = now_ns;
  for (Place& place : places_) {
    // A lane's next job accounts for the wait before it, back to the start of the one before.
    if (const Job* job = place.lane->job()) {
      settled_ns = std::min(settled_ns, std::max(job->ready_ns, place.launched_before_ns));
      oldest_ns = std::max(oldest_ns, now_ns - job->launched_ns);
      if (now_ns - job->launched_ns > kSuspectAfterNs) place.lane->check();
    } else if (waiting_since_ns_) {
      settled_ns = std::min(
          settled_ns, std::max({*waiting_since_ns_, place.launched_ns, now_ns - kMaxUnsettledNs}));
    }
  }
  // Another thread may have met a fault in the context while no job was there to show it.
  if (busy_ == 0 && !abandoned_ && now_ns - checked_ns_ >= kNsPerSecond) {
    checked_ns_ = now_ns;
    places_.front().lane->check();
  }
  jobs_.settled_ns.store(settled_ns, std::memory_order_release);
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
  busy_ = 0;
}

}  // namespace penstock
