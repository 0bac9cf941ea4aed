// Gathers what the streams ask and what the engines can do, and carries out what `place` answers.

#include <pthread.h>

#include <algorithm>
#include <cmath>

#include "pipeline/api/log.hpp"
#include "plugins/media/pool/decoder_pool.hpp"

namespace penstock::media {
namespace {

using namespace std::chrono_literals;

constexpr auto kPlanEvery = 250ms;
/// Streams that join together are placed together, at this cost to each of the others.
constexpr auto kRestForEachStream = 20us;
constexpr std::int64_t kRecentNs = 2 * kNsPerSecond;

/// A stream moves at its next keyframe, so about this many keep the driver busy making sessions.
constexpr std::uint32_t kMaxMovers = 8;
/// No turn takes so long, unless the driver is making or loading something.
constexpr std::int64_t kHeldUpNs = kNsPerSecond / 4;

}  // namespace

void DecoderPool::ask_for_plan() {
  needs_plan_ = true;
  planner_bell_.notify_one();
}

void DecoderPool::plan_until_stopped() {
  pthread_setname_np(pthread_self(), "planner");
  Lock lock(mutex_);
  while (!is_stopping_) {
    needs_plan_ = false;
    plan();
    std::vector<std::vector<std::unique_ptr<Session>>> unused;
    for (auto& [key, engine] : engines_) {
      if (engine.sessions) unused.push_back(engine.sessions->take_unused(steady_ns()));
    }
    const auto rest = kRestForEachStream * members_.size();
    unlock_and_call_threads(lock);
    unused.clear();
    std::this_thread::sleep_for(rest);
    lock.lock();
    planner_bell_.wait_for(lock, kPlanEvery, [this] { return needs_plan_ || is_stopping_; });
  }
}

Demand DecoderPool::demand_of(Member& member) {
  const Coding before = member.coding;
  Demand demand = member.stream.demand(member.coding);
  if (std::tie(member.coding.codec, member.coding.width, member.coding.height) !=
      std::tie(before.codec, before.width, before.height)) {
    member.refusal.clear();
    member.needs_whole_session = false;
  }
  if (member.needs_whole_session) demand.most_seats = 1;
  demand.rank = member.wishes.rank;
  demand.may_use_software = member.wishes.choice != Choice::hardware;
  const Engine* gpu = member.gpu_engine;
  if (gpu && gpu->decoders.exist() && member.refusal.empty()) {
    demand.gpu = gpu->gpu;
    demand.hardware_load =
        (gpu->sessions ? demand.hardware_load : demand.software_load) / gpu->meter.work_per_s();
  }
  demand.software_load /= software_->meter.work_per_s();
  return demand;
}

void DecoderPool::plan() {
  const std::int64_t now_ns = steady_ns();
  struct Group {
    std::vector<Member*> members;
    std::vector<Demand> demands;
  };
  // JPEG needs no session, so nvJPEG's streams only have their shares worked out, apart.
  std::map<Engine*, Group> of_nvjpeg;
  Group others;
  std::map<const Engine*, std::uint32_t> files;
  std::map<const Engine*, std::uint32_t> movers;
  std::map<const Engine*, std::vector<SessionKind>> kinds;
  for (Member& member : members_) {
    if (member.has_failed) continue;
    const Demand demand = demand_of(member);
    Group& group =
        demand.gpu && !member.gpu_engine->sessions ? of_nvjpeg[member.gpu_engine] : others;
    group.members.push_back(&member);
    group.demands.push_back(demand);
    if (!demand.gpu) continue;
    std::vector<SessionKind>& wanted = kinds[member.gpu_engine];
    if (std::ranges::count(wanted, member.kind) == 0) wanted.push_back(member.kind);
    if (member.ticket) continue;
    if (!member.stream.is_live()) ++files[member.gpu_engine];
    if (member.stream.is_live() && member.has_decoded) ++movers[member.gpu_engine];
  }

  Capacity capacity;
  for (auto& [key, engine] : engines_) {
    engine.load_ratio = 0;
    engine.has_sharers = false;
    if (engine.kind == Kind::software) capacity.cores = static_cast<double>(engine.threads.size());
    if (!engine.sessions) continue;
    const std::uint32_t reach = engine.sessions->within_reach(
        kinds[&engine], files[&engine] + std::min(movers[&engine], kMaxMovers), now_ns);
    capacity.sessions[engine.gpu] = reach;
    capacity.more_sessions[engine.gpu] = engine.sessions->limit(now_ns) - reach;
    if (now_ns - engine.recent_ns < kRecentNs) continue;
    engine.meter.add_at_any_rate(std::exchange(engine.recent_work, 0),
                                 now_ns - std::exchange(engine.recent_ns, now_ns));
  }

  const std::vector<Placement> placements = place(others.demands, capacity);
  for (std::size_t k = 0; k < placements.size(); ++k) {
    apply(*others.members[k], others.demands[k], placements[k]);
  }
  for (auto& [engine, group] : of_nvjpeg) {
    // Its rate is that of one thread, and a stream has one at a time.
    const auto threads =
        static_cast<double>(std::min(engine->threads.size(), group.demands.size()));
    std::vector<Load> loads;
    for (Demand& demand : group.demands) {
      demand.hardware_load /= threads;
      loads.push_back({demand.hardware_load, demand.rank});
    }
    const std::vector<double> shares = fair_shares(loads, 1);
    for (std::size_t k = 0; k < shares.size(); ++k) {
      apply(*group.members[k], group.demands[k], {Way::own, shares[k]});
    }
  }
  for (auto& [key, engine] : engines_) {
    if (!engine.sessions) continue;
    serve_waiting(engine);
    // The plan has them sit close together, which sources that left may have undone.
    double wanted = 0;
    for (const auto& [due_ns, member] : engine.waiting) {
      if (member->way == Way::own) wanted += 1.0 / member->kind.seating.seats;
    }
    if (!engine.waiting.empty()) {
      engine.sessions->make_room(static_cast<std::uint32_t>(std::max(std::ceil(wanted), 1.0)),
                                 now_ns);
    }
  }
}

/// Why the GPU cannot take the stream at all. Empty if it can, or is not asked to.
std::string DecoderPool::why_not_gpu(const Member& member) const {
  const Engine* gpu = member.gpu_engine;
  if (!gpu) return member.wishes.choice == Choice::hardware ? "its pipeline runs on the CPU" : "";
  if (!gpu->decoders.exist()) return gpu->decoders.why_none;
  if (!member.refusal.empty()) return member.refusal;
  if (limits_.sessions == 0U && gpu->sessions) return "decoder_sessions is 0";
  return gpu->sessions && gpu->sessions->limit(steady_ns()) == 0 ? gpu->no_room : "";
}

bool DecoderPool::waits_for_driver(const Member& member) {
  const std::optional<SessionStore>& sessions = member.gpu_engine->sessions;
  return (sessions && sessions->is_making()) ||
         (member.is_running && steady_ns() - member.turn_ns > kHeldUpNs);
}

void DecoderPool::apply(Member& member, const Demand& demand, const Placement& placement) {
  const bool is_new = member.placement.way != placement.way;
  member.placement = placement;
  member.kind = {member.coding.codec, member.coding.width, member.coding.height,
                 member.coding.held.surfaces};
  if (placement.seats > 1) member.kind.seating = {placement.seats, demand.pictures};
  if (placement.way == Way::software) {
    software_->load_ratio += demand.software_load / static_cast<double>(software_->threads.size());
    const std::string reason = is_new ? why_not_gpu(member) : "";
    if (!reason.empty()) member.wishes.on_fallback(reason);
  } else if (placement.way != Way::none) {
    member.gpu_engine->load_ratio += demand.hardware_load;
    if (placement.way == Way::shared && !demand.is_occasional)
      member.gpu_engine->has_sharers = true;
    if (placement.share == 1 && waits_for_driver(member)) member.stream.excuse_delay();
  } else if (!demand.is_occasional || member.wishes.choice == Choice::hardware) {
    const std::string reason = why_not_gpu(member);
    const bool lacks_room = member.gpu_engine && demand.gpu;
    fail(member,
         std::make_exception_ptr(
             member.wishes.choice == Choice::hardware
                 ? SourceError(lacks_room ? SourceState::failed : SourceState::unsupported,
                               concat(R"(decode is "hardware", but )", reason))
                 : SourceError(SourceState::failed,
                               concat("no decoder has room for it: ", reason,
                                      reason.empty() ? "" : ", and ", "decoder_cores is 0"))));
    return;
  }
  member.stream.place(placement, member.queue && !member.decoder,
                      member.ticket && must_move(member));
  schedule(member);
}

void DecoderPool::fail(Member& member, std::exception_ptr error) {
  member.has_failed = true;
  dequeue(member);
  member.stream.fail(std::move(error));
}

}  // namespace penstock::media
