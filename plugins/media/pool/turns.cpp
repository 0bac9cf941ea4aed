// Which stream a decoder's thread serves next, and with which decoder.

#include <pthread.h>

#include <array>

#include "pipeline/api/log.hpp"
#include "plugins/media/pool/decoder_pool.hpp"

namespace penstock::media {
namespace {

// Streams take turns in the order in which they had work, but each kind stands back by so long. So
// the urgent go first, and none waits for ever.
constexpr std::int64_t kRankDelayNs = 2 * kNsPerSecond;
constexpr std::int64_t kFileDelayNs = kNsPerSecond / 4;
constexpr std::int64_t kExtraDelayNs = 60 * kNsPerSecond;
/// NVDEC serves its threads in turn, whatever they are about. So extras get only enough of them to
/// fill its idle time, and do not slow the frames that are owed.
constexpr std::uint32_t kMaxNvdecExtraThreads = 10;

}  // namespace

void DecoderPool::serve(Engine& engine) {
  constexpr std::array kNames{"decode", "nvdec", "nvjpeg"};
  pthread_setname_np(pthread_self(), kNames.at(static_cast<std::size_t>(engine.kind)));
  Lock lock(mutex_);
  while (!is_stopping_) {
    if (!has_turn(engine)) {
      meter(engine, 0);
      ++engine.idle_threads;
      engine.has_work.wait(lock);
      meter(engine, 0);
      --engine.idle_threads;
      if (engine.woken_threads > 0) --engine.woken_threads;
      continue;
    }
    Member& member = *engine.queue.begin()->second;
    dequeue(member);
    member.is_running = true;
    member.turn_ns = steady_ns();
    const std::uint32_t extra = member.is_extra ? 1 : 0;
    engine.extra_threads += extra;
    take_turn(engine, member, lock);
    engine.extra_threads -= extra;
    member.is_running = false;
    if (member.has_failed) turn_ended_.notify_all();
    schedule(member);
    if (member.engine && member.engine != &engine) {
      unlock_and_call_threads(lock);
      lock.lock();
    }
  }
}

bool DecoderPool::has_turn(const Engine& engine) {
  return !engine.queue.empty() && !(engine.sessions && engine.queue.begin()->second->is_extra &&
                                    engine.extra_threads == kMaxNvdecExtraThreads);
}

/// It calls one for each engine, and that calls the next as it begins its turn.
void DecoderPool::unlock_and_call_threads(Lock& lock) {
  std::vector<Engine*> called;
  for (auto& [key, engine] : engines_) {
    const std::size_t wanted = std::min<std::size_t>(engine.idle_threads, engine.queue.size());
    if (!has_turn(engine) || engine.woken_threads >= wanted) continue;
    ++engine.woken_threads;
    called.push_back(&engine);
  }
  lock.unlock();
  for (Engine* engine : called) engine->has_work.notify_one();
}

void DecoderPool::take_turn(Engine& engine, Member& member, Lock& lock) {
  // A group's extras would keep its session from the groups that are owed.
  const bool is_crowded = !engine.waiting.empty() || !engine.queue.empty();
  unlock_and_call_threads(lock);
  if (member.way == Way::shared && is_crowded) member.stream.shed_extras();
  const std::int64_t start_ns = steady_ns();
  std::uint64_t frames = 0;
  Work work;
  bool goes_on = false;
  std::optional<DecoderRefusal> refusal;
  std::exception_ptr failure;
  try {
    goes_on = member.stream.work(*member.decoder, member.way, frames, work);
  } catch (const DecoderRefusal& error) {
    refusal = error;
  } catch (...) {
    failure = std::current_exception();
  }
  const std::int64_t took_ns = steady_ns() - start_ns;
  lock.lock();

  member.has_decoded = true;
  engine.frames += frames;
  engine.busy_ns += took_ns;
  if (engine.sessions) {
    meter(engine, work.hardware);
  } else if (frames > 0) {
    engine.meter.add_at_full_rate(work.software, took_ns);
  }
  member.is_in_run = goes_on;
  if (member.ticket) engine.sessions->note_made(*member.ticket);
  const bool spoils = failure || (refusal && refusal->of != DecoderRefusal::Of::seat);
  if (failure || refusal || (!goes_on && member.way == Way::shared)) {
    release_decoder(member, spoils);
  }
  if (failure) fail(member, failure);
  if (refusal) note_refusal(engine, member, *refusal);
  if (engine.sessions) serve_waiting(engine);
}

void DecoderPool::note_refusal(Engine& engine, Member& member, const DecoderRefusal& refusal) {
  if (refusal.of == DecoderRefusal::Of::room) {
    engine.sessions->note_refusal(steady_ns());
    if (std::exchange(engine.no_room, refusal.what()).empty()) {
      log(LogLevel::warn, "cuda:", engine.gpu, " goes on with ",
          engine.sessions->limit(steady_ns()), " NVDEC sessions, since ", refusal.what());
    }
  } else if (refusal.of == DecoderRefusal::Of::seat) {
    log(LogLevel::debug, "source ", member.stream.ingest().info().name,
        " gets a session to itself, since ", refusal.what());
    member.needs_whole_session = true;
  } else {
    member.refusal = refusal.what();
  }
  member.stream.rewind();
  member.stream.place(member.placement = {}, true, false);
  ask_for_plan();
}

/// NVDEC is at its full rate while every thread waits for it, unless the driver is making sessions.
void DecoderPool::meter(Engine& engine, double work) {
  if (!engine.sessions) return;
  const std::int64_t now_ns = steady_ns();
  const std::int64_t since_ns = now_ns - std::exchange(engine.metered_ns, now_ns);
  engine.recent_work += work;
  const bool is_full = engine.idle_threads == 0 && !engine.sessions->is_making();
  if (is_full && since_ns < kNsPerSecond) engine.meter.add_at_full_rate(work, since_ns);
}

bool DecoderPool::must_move(const Member& member) {
  // One that sits alone has its session made anew for another size.
  const bool is_seated = member.ticket && member.ticket->kind().seating.seats > 1;
  return member.way != member.placement.way || (member.ticket && member.ticket->must_leave()) ||
         (member.ticket && (is_seated || member.placement.seats > 1) &&
          member.ticket->kind() != member.kind);
}

void DecoderPool::schedule(Member& member) {
  if (member.is_running || member.has_failed) return;
  if (!member.is_in_run && member.engine && must_move(member)) {
    Engine& left = *member.engine;
    dequeue(member);
    release_decoder(member);
    if (left.sessions) serve_waiting(left);
  }
  const Stream::Turn turn = member.stream.turn();
  if (turn == Stream::Turn::none) {
    if (!member.decoder) dequeue(member);
    return;
  }
  const bool is_extra = turn == Stream::Turn::extra && member.way != Way::shared;
  if (member.queue && (member.is_extra == is_extra || !member.decoder)) return;
  dequeue(member);
  member.is_extra = is_extra;
  if (!member.decoder && !find_decoder(member)) {
    // By when it last had one, so that under overload none is passed over again and again.
    return enqueue(member, member.engine->waiting, due_ns_of(member, member.served_ns));
  }
  enqueue(member, member.engine->queue, due_ns_of(member, steady_ns()));
}

std::int64_t DecoderPool::due_ns_of(const Member& member, std::int64_t from_ns) {
  return from_ns - kRankDelayNs * static_cast<int>(member.wishes.rank) +
         (member.stream.is_live() ? 0 : kFileDelayNs) + (member.is_extra ? kExtraDelayNs : 0);
}

bool DecoderPool::find_decoder(Member& member) {
  member.way = member.placement.way;
  Engine& engine = member.way == Way::software ? *software_ : *member.gpu_engine;
  member.engine = &engine;
  if (!engine.sessions) {
    member.decoder = engine.decoders.make();
    return true;
  }
  // One that keeps its session would take it from all those that share.
  const bool spares_idle = member.way == Way::own && engine.has_sharers;
  member.ticket = engine.sessions->lend(member.kind, spares_idle);
  if (!member.ticket) return false;
  member.decoder = member.ticket->make_decoder();
  member.served_ns = steady_ns();
  return true;
}

void DecoderPool::serve_waiting(Engine& engine) {
  std::vector<SessionKind> lacking;
  for (auto next = engine.waiting.begin(); next != engine.waiting.end();) {
    Member& member = *(next++)->second;
    if (member.way != member.placement.way) continue;  // The planner is about to move it.
    const bool is_lacking = std::ranges::count(lacking, member.kind) > 0;
    if (is_lacking && (member.way == Way::own || engine.sessions->idle() == 0)) continue;
    if (!find_decoder(member)) {
      if (!is_lacking) lacking.push_back(member.kind);
      continue;
    }
    dequeue(member);
    enqueue(member, engine.queue, due_ns_of(member, steady_ns()));
  }
}

void DecoderPool::release_decoder(Member& member, bool spoils_session) {
  member.decoder.reset();
  if (const auto ticket = std::exchange(member.ticket, std::nullopt)) {
    member.engine->sessions->give_back(*ticket, spoils_session, steady_ns());
  }
  member.engine = nullptr;
  member.way = Way::none;
}

void DecoderPool::enqueue(Member& member, Queue& queue, std::int64_t due_ns) {
  member.queue = &queue;
  member.place = queue.emplace(due_ns, &member);
}

void DecoderPool::dequeue(Member& member) {
  if (member.queue) std::exchange(member.queue, nullptr)->erase(member.place);
}

}  // namespace penstock::media
