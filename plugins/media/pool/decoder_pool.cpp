// How engines come to be, and how streams join and leave them.

#include "plugins/media/pool/decoder_pool.hpp"

#include <array>

#include "pipeline/api/log.hpp"
#include "plugins/media/pool/cores.hpp"

namespace penstock::media {
namespace {

/// An H100 has 254 beside the service's own hardware queues, and with none left no other process
/// can even open it.
constexpr std::uint32_t kDefaultSessions = 224;
/// They sleep while the GPU decodes. A session is tied to one of its engines, so it takes many
/// threads to keep each of those busy.
constexpr std::uint32_t kNvdecThreads = 48;
/// A first guess, from libavcodec on a server's core of 2.8 GHz.
constexpr double kThreadWorkPerS = 0.9e9;

}  // namespace

DecoderPool::~DecoderPool() {
  Lock lock(mutex_);
  is_stopping_ = true;
  lock.unlock();
  planner_bell_.notify_all();
  if (planner_.joinable()) planner_.join();
  for (auto& [key, engine] : engines_) {
    engine.has_work.notify_all();
    for (std::thread& thread : engine.threads) thread.join();
  }
}

void DecoderPool::set_limits(const DecoderLimits& limits) {
  const Lock lock(mutex_);
  limits_ = limits;
}

std::vector<DecoderStats> DecoderPool::stats() const {
  constexpr std::array kNames{"software", "nvdec", "nvjpeg"};
  std::vector<DecoderStats> all;
  const Lock lock(mutex_);
  for (const auto& [key, engine] : engines_) {
    if (engine.threads.empty()) continue;
    DecoderStats& stats = all.emplace_back(
        DecoderStats{.device = engine.kind == Kind::software ? "cpu" : concat("cuda:", engine.gpu),
                     .decoder = kNames.at(static_cast<std::size_t>(engine.kind)),
                     .threads = static_cast<std::uint32_t>(engine.threads.size()),
                     .load_ratio = engine.load_ratio,
                     .frames = engine.frames,
                     .busy_s = to_seconds(engine.busy_ns)});
    if (!engine.sessions) continue;
    stats.has_sessions = true;
    stats.lent_sessions = engine.sessions->lent();
    stats.idle_sessions = engine.sessions->idle();
    stats.session_limit = engine.sessions->limit(steady_ns());
  }
  return all;
}

std::list<DecoderPool::Member>::iterator DecoderPool::join(Stream& stream, Codec codec,
                                                           Wishes wishes) {
  const std::optional<int> gpu = stream.ingest().gpu();
  Member member{.stream = stream, .wishes = std::move(wishes)};
  Lock lock(mutex_);
  if (!limits_.cores) limits_.cores = (5 * usable_cores() + 7) / 8;
  if (!planner_.joinable()) {
    planner_quota_.emplace(Resource::threads, 1, Quota::For::all_sources);
    planner_ = std::thread([this] { plan_until_stopped(); });
  }
  software_ = &engine_for(Kind::software, 0, lock);
  if (gpu && member.wishes.choice != Choice::software) {
    member.gpu_engine = &engine_for(codec == Codec::jpeg ? Kind::nvjpeg : Kind::nvdec, *gpu, lock);
    if (member.gpu_engine->decoders.exist()) start_threads(*member.gpu_engine);
    stream.excuse_delay();  // Its first packet may have waited for the driver to load.
  }
  // Now, while there may still be room for them.
  if (member.wishes.choice != Choice::hardware) start_threads(*software_);
  const auto joined = members_.insert(members_.end(), std::move(member));
  // On nvJPEG a file needs no session and is never thinned, so a photo waits for no plan.
  const Engine* engine = joined->gpu_engine;
  if (engine && engine->kind == Kind::nvjpeg && engine->decoders.exist() && !stream.is_live()) {
    apply(*joined, demand_of(*joined), {Way::own, 1});
    unlock_and_call_threads(lock);
  } else {
    ask_for_plan();
  }
  return joined;
}

void DecoderPool::leave(std::list<Member>::iterator member) {
  std::list<Member> gone;  // Declared first, so that it is destroyed after the lock.
  Lock lock(mutex_);
  member->has_failed = true;  // So it gets no further turn.
  turn_ended_.wait(lock, [&] { return !member->is_running; });
  dequeue(*member);
  gone.splice(gone.end(), members_, member);
  if (member->ticket) {
    Engine& engine = *member->engine;
    release_decoder(*member);
    serve_waiting(engine);
  }
  unlock_and_call_threads(lock);
}

void DecoderPool::wake(Member& member) {
  Lock lock(mutex_);
  schedule(member);
  unlock_and_call_threads(lock);
}

DecoderPool::Engine& DecoderPool::engine_for(Kind kind, int gpu, Lock& lock) {
  const std::pair key(kind, gpu);
  if (engines_.contains(key)) return engines_.at(key);
  lock.unlock();
  const std::scoped_lock finding(finding_mutex_);
  lock.lock();
  if (engines_.contains(key)) return engines_.at(key);
  lock.unlock();
  GpuDecoders decoders = kind == Kind::software ? GpuDecoders{.make = make_software_decoder}
                         : kind == Kind::nvdec  ? finders_.nvdec(gpu)
                                                : finders_.nvjpeg(gpu);
  lock.lock();
  Engine& engine = engines_[key];
  engine.kind = kind;
  engine.gpu = gpu;
  engine.decoders = std::move(decoders);
  engine.meter = CapacityMeter(kind == Kind::nvdec ? engine.decoders.work_per_s : kThreadWorkPerS);
  engine.recent_ns = steady_ns();
  if (kind == Kind::nvdec) {
    engine.sessions.emplace(engine.decoders, limits_.sessions.value_or(kDefaultSessions));
  }
  return engine;
}

void DecoderPool::start_threads(Engine& engine) {
  if (!engine.threads.empty()) return;
  std::uint32_t count = engine.kind == Kind::software ? *limits_.cores
                        : engine.kind == Kind::nvjpeg
                            ? engine.decoders.threads
                            : std::min(kNvdecThreads, engine.sessions->limit(steady_ns()));
  // Under a limit on tasks, fewer are better than none.
  for (engine.quota.reset(); count > 0 && !engine.quota; count /= engine.quota ? 1 : 2) {
    try {
      engine.quota.emplace(Resource::threads, count, Quota::For::all_sources);
    } catch (const SourceError&) {
      if (count == 1) throw;
    }
  }
  while (engine.threads.size() < count) engine.threads.emplace_back([&] { serve(engine); });
}

}  // namespace penstock::media
