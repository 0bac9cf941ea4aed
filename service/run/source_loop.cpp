#include "service/run/source_loop.hpp"

#include <malloc.h>

#include <algorithm>
#include <mutex>

#include "pipeline/api/clock.hpp"
#include "service/run/back_off.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

/// Each connection has new threads, and so in time leaves free memory in every malloc arena.
/// `malloc_trim` misses the end of an arena, which only a fixed threshold keeps short. Fixing that
/// one fixes the other, which is set to the most that it would have grown to. That costs page
/// faults wherever large buffers come and go, so a run that never reconnects goes without.
void return_free_memory() {
  static std::once_flag once;
  std::call_once(once, [] {
    // NOLINTBEGIN(concurrency-mt-unsafe): only malloc's very first use is.
    mallopt(M_TRIM_THRESHOLD, 256 << 10);
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    // NOLINTEND(concurrency-mt-unsafe)
  });
  // It locks each arena in turn, for longer the more sources there are. So however many of them
  // reconnect at once, one trims, and trimming takes a hundredth of the time at most.
  static std::mutex mutex;
  static std::int64_t next_ns = 0;
  const std::unique_lock lock(mutex, std::try_to_lock);
  const std::int64_t start_ns = steady_ns();
  if (!lock || start_ns < next_ns) return;
  malloc_trim(0);
  next_ns = start_ns + (steady_ns() - start_ns) * 100;
}

struct Outcome {
  SourceState state = SourceState::ended;
  std::string cause;
};

/// A refusal for want of room has numbers in it, which differ each time.
bool is_same(Outcome a, Outcome b) {
  if (a.state == SourceState::failed) {
    for (std::string* cause : {&a.cause, &b.cause}) {
      std::erase_if(*cause, [](char letter) { return letter >= '0' && letter <= '9'; });
    }
  }
  return a.state == b.state && a.cause == b.cause;
}

template <class Action>
Outcome outcome_of(const Action& action) {
  try {
    action();
    return {};
  } catch (const SourceError& error) {
    return {error.state, error.what()};
  } catch (const std::exception& error) {
    return {SourceState::failed, error.what()};
  }
}

void log_failure(LogLevel level, const std::string& source, const Outcome& outcome,
                 const char* then) {
  log(level, "source ", in_quotes(source), ": ", name_of(outcome.state), ": ", outcome.cause, then);
}

std::unique_ptr<Source> make_source(const Assignment& assignment, const std::string& name) {
  if (!assignment.refusal.empty()) throw std::runtime_error(assignment.refusal);
  Setting params = assignment.recipe.config.params;
  if (assignment.is_glob) params.set("uri", assignment.inputs.at(name));
  return assignment.recipe.type->make(params);
}

/// Other input is up, or has failed, too soon for this to be news.
void report_connecting(const Assignment& assignment, Attachment& attachment) {
  const std::string uri = text_or_empty(assignment.recipe.config.params["uri"]);
  if (!is_uri(uri)) return;
  const std::string scheme = uri.substr(0, uri.find(':'));
  if (scheme == "file" || scheme == "udp") return;
  const std::string detail = concat("opening its ", scheme, " URI");
  log(LogLevel::info, "source ", in_quotes(attachment.info().name), ": connecting: ", detail);
  attachment.report(SourceState::connecting, detail);
}

}  // namespace

Ending run_source(const Assignment& assignment, Attachment& attachment, const std::stop_token& stop,
                  std::atomic<std::uint64_t>& reconnects) {
  const std::string& name = attachment.info().name;
  std::unique_ptr<Source> source;
  Outcome outcome = outcome_of([&] { source = make_source(assignment, name); });
  if (source) report_connecting(assignment, attachment);

  Outcome logged;
  for (BackOff back_off; source;) {
    const std::uint64_t received_before = attachment.stats().received;
    outcome = outcome_of([&] { source->run(attachment, stop); });
    const SourceStats stats = attachment.stats();
    if (stop.stop_requested()) outcome = {};
    if (stop.stop_requested() || !stats.live) break;

    if (outcome.state == SourceState::ended) {
      outcome = {SourceState::unreachable, "the stream ended"};
    }
    if (stats.received > received_before) {
      back_off.reset();
      return_free_memory();
    }
    // A camera that stays down is one failure, however often it is tried.
    const bool is_news = stats.state != logged.state || !is_same(outcome, logged);
    if (!is_news) outcome = logged;
    log_failure(is_news ? LogLevel::warn : LogLevel::debug, name, outcome, "; trying again");
    attachment.report(outcome.state, outcome.cause);
    logged = std::exchange(outcome, {});
    if (!sleep_unless(stop, back_off.next())) break;
    ++reconnects;
  }
  const bool was_stopped = stop.stop_requested();
  if (outcome.state != SourceState::ended) log_failure(LogLevel::error, name, outcome, "");
  if (outcome.state == SourceState::ended) {
    log(attachment.stats().live ? LogLevel::info : LogLevel::debug, "source ", in_quotes(name),
        ": ended: ", was_stopped ? "it was stopped" : "the input is at its end");
  }
  attachment.detach(outcome.state, outcome.cause);
  if (outcome.state != SourceState::ended) return Ending::failed;
  return was_stopped ? Ending::stopped : Ending::complete;
}

}  // namespace penstock
