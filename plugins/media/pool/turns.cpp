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
  // It may hold a session or none, so it must not pass for an idle one.
  if (refusal || failure) member.decoder.reset();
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
  if (std::exchange(member.session_is_new, false)) engine.sessions->note_made();
  if (!member.decoder || (!goes_on && member.way == Way::shared)) release_decoder(member);
  if (failure) fail(member, failure);
  if (refusal) note_refusal(engine, member, *refusal);
  if (engine.sessions) serve_waiting(engine);
}

void DecoderPool::note_refusal(Engine& engine, Member& member, const DecoderRefusal& refusal) {
  if (refusal.is_for_room) {
    engine.sessions->note_refusal(steady_ns());
    if (std::exchange(engine.no_room, refusal.what()).empty()) {
      log(LogLevel::warn, "cuda:", engine.gpu, " goes on with ",
          engine.sessions->limit(steady_ns()), " NVDEC sessions, since ", refusal.what());
    }
  } else {
    member.refusal = refusal.what();
  }
  member.stream.rewind();
  member.stream.place(member.placement = {}, true);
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

void DecoderPool::schedule(Member& member) {
  if (member.is_running || member.has_failed) return;
  if (!member.is_in_run && member.engine && member.way != member.placement.way) {
    Engine& left = *member.engine;
    dequeue(member);
    release_decoder(member);
    if (left.sessions) serve_waiting(left);
  }
  const Stream::Turn turn = member.stream.turn();
  if (turn == Stream::Turn::none) return rest(member);
  const bool is_extra = turn == Stream::Turn::extra && member.way != Way::shared;
  const bool is_queued = member.queue && member.queue != &member.engine->resting;
  if (is_queued && (member.is_extra == is_extra || !member.decoder)) return;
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

/// For a stream that has no work for now.
void DecoderPool::rest(Member& member) {
  if (!member.decoder) return dequeue(member);
  if (member.queue || member.way != Way::shared || !member.is_in_run) return;
  const std::optional<std::uint64_t> frames = member.stream.cost_of_stopping();
  if (!frames) return;
  enqueue(member, member.engine->resting, static_cast<std::int64_t>(*frames));
  serve_waiting(*member.engine);
}

bool DecoderPool::find_decoder(Member& member) {
  member.way = member.placement.way;
  Engine& engine = member.way == Way::software ? *software_ : *member.gpu_engine;
  member.engine = &engine;
  if (!engine.sessions) {
    member.decoder = engine.decoders.make();
    return true;
  }
  if (!engine.sessions->has_one_for(member.coding)) free_session_for(engine, member.coding);
  // One that keeps its session would take it from all those that share.
  const bool spares_idle = member.way == Way::own && engine.has_sharers;
  SessionStore::Lent lent = engine.sessions->lend(member.coding, spares_idle);
  if (!lent.decoder) return false;
  member.decoder = std::move(lent.decoder);
  member.session_is_new = lent.is_new;
  member.served_ns = steady_ns();
  return member.has_session = true;
}

/// From the resting stream that has least to decode again. One of another size would have to be
/// made anew, and is the last resort.
void DecoderPool::free_session_for(Engine& engine, const Coding& coding) {
  auto chosen = std::ranges::find_if(
      engine.resting, [&](const auto& each) { return is_alike(each.second->coding, coding); });
  if (chosen == engine.resting.end()) {
    if (engine.resting.empty() || engine.sessions->idle() > 0 || engine.sessions->is_making())
      return;
    chosen = engine.resting.begin();
  }
  Member& member = *chosen->second;
  dequeue(member);
  member.stream.rewind();
  member.is_in_run = false;
  release_decoder(member);
}

void DecoderPool::serve_waiting(Engine& engine) {
  for (auto next = engine.waiting.begin(); next != engine.waiting.end();) {
    Member& member = *(next++)->second;
    if (member.way != member.placement.way) continue;  // The planner is about to move it.
    if (!find_decoder(member)) {
      if (engine.sessions->idle() == 0 && engine.resting.empty()) return;
      continue;
    }
    dequeue(member);
    enqueue(member, engine.queue, due_ns_of(member, steady_ns()));
  }
}

void DecoderPool::release_decoder(Member& member) {
  if (std::exchange(member.has_session, false)) {
    SessionStore& sessions = *member.engine->sessions;
    if (std::exchange(member.session_is_new, false)) sessions.note_made();
    sessions.give_back(std::move(member.decoder), member.coding, steady_ns());
  }
  member.decoder.reset();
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
