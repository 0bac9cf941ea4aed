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
constexpr std::int64_t kGroupDelayNs = kNsPerSecond / 20;
constexpr std::int64_t kFileDelayNs = kNsPerSecond / 4;
constexpr std::int64_t kExtraDelayNs = 60 * kNsPerSecond;

}  // namespace

void DecoderPool::serve(Engine& engine) {
  constexpr std::array kNames{"decode", "nvdec", "nvjpeg"};
  pthread_setname_np(pthread_self(), kNames.at(static_cast<std::size_t>(engine.kind)));
  Lock lock(mutex_);
  while (!is_stopping_) {
    if (engine.queue.empty()) {
      meter(engine, 0);
      ++engine.idle_threads;
      engine.has_work.wait(lock);
      meter(engine, 0);
      --engine.idle_threads;
      continue;
    }
    Member& member = *engine.queue.begin()->second;
    dequeue(member);
    member.is_running = true;
    take_turn(engine, member, lock);
    member.is_running = false;
    if (member.has_failed) turn_ended_.notify_all();
    schedule(member);
  }
}

void DecoderPool::take_turn(Engine& engine, Member& member, Lock& lock) {
  // A group's extras would keep its session from the groups that are owed.
  const bool is_crowded = !engine.waiting.empty() || !engine.queue.empty();
  if (member.way == Way::shared && is_crowded) member.stream.shed_extras();

  lock.unlock();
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
  member.placement = {};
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
  const bool has_moved = !member.is_in_run && member.engine && member.way != member.placement.way;
  if (has_moved) {
    dequeue(member);
    Engine& left = *member.engine;
    release_decoder(member);
    if (left.sessions) serve_waiting(left);
  }
  const Stream::Turn turn = member.stream.turn();
  const bool is_extra = turn == Stream::Turn::extra && member.way != Way::shared;
  if (turn == Stream::Turn::none || (member.queue && member.is_extra == is_extra)) {
    if (turn == Stream::Turn::none && !member.decoder) dequeue(member);
    return;
  }
  dequeue(member);
  member.is_extra = is_extra;
  const bool has_decoder = member.decoder || find_decoder(member);
  const std::int64_t due_ns = steady_ns() - kRankDelayNs * static_cast<int>(member.wishes.rank) +
                              (member.way == Way::shared ? kGroupDelayNs : 0) +
                              (member.stream.is_live() ? 0 : kFileDelayNs) +
                              (is_extra ? kExtraDelayNs : 0);
  enqueue(member, has_decoder ? member.engine->queue : member.engine->waiting, due_ns);
  if (has_decoder) member.engine->has_work.notify_one();
}

bool DecoderPool::find_decoder(Member& member) {
  member.way = member.placement.way;
  Engine& engine = member.way == Way::software ? *software_ : *member.gpu_engine;
  member.engine = &engine;
  if (!engine.sessions) {
    member.decoder = engine.decoders.make();
    return true;
  }
  SessionStore::Lent lent = engine.sessions->lend(member.coding);
  member.decoder = std::move(lent.decoder);
  member.session_is_new = lent.is_new;
  member.has_session = member.decoder != nullptr;
  return member.has_session;
}

void DecoderPool::serve_waiting(Engine& engine) {
  for (auto next = engine.waiting.begin(); next != engine.waiting.end();) {
    const auto [due_ns, member] = *next++;
    if (member->way != member->placement.way) continue;  // The planner is about to move it.
    if (!find_decoder(*member)) {
      if (engine.sessions->idle() == 0) return;
      continue;
    }
    dequeue(*member);
    enqueue(*member, engine.queue, due_ns);
    engine.has_work.notify_one();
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
