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

std::unique_ptr<Source> make_source(const Assignment& assignment, const std::string& name,
                                    const FileReading* reading) {
  if (!assignment.refusal.empty()) throw std::runtime_error(assignment.refusal);
  const SourceConfig& config = assignment.recipe.config;
  Setting params = config.params;
  if (assignment.is_glob) params.set(config.input_key, assignment.inputs.at(name).location);
  // A file that is read again goes on with the times that it began with.
  const std::optional<FileEntry> entry = reading ? reading->entry() : std::nullopt;
  if (entry && !config.start_time_key.empty()) {
    params.set(config.start_time_key, entry->first_opened_ns);
  }
  return assignment.recipe.type->make(params);
}

/// Other input is up, or has failed, too soon for this to be news.
void report_connecting(const Assignment& assignment, Attachment& attachment) {
  const std::string& uri = assignment.recipe.config.location;
  if (!is_uri(uri)) return;
  const std::string scheme = uri.substr(0, uri.find(':'));
  if (scheme == "file" || scheme == "udp") return;
  const std::string detail = concat("opening its ", scheme, " URI");
  log(LogLevel::info, "source ", in_quotes(attachment.info().name), ": connecting: ", detail);
  attachment.report(SourceState::connecting, detail);
}

/// Runs it once, or if it is live, until it is stopped.
Outcome keep_running(Source& source, Attachment& attachment, const std::stop_token& stop,
                     std::atomic<std::uint64_t>& reconnects) {
  const std::string& name = attachment.info().name;
  Outcome logged;
  for (BackOff back_off;; ++reconnects) {
    const std::uint64_t received_before = attachment.stats().received;
    Outcome outcome = outcome_of([&] { source.run(attachment, stop); });
    const SourceStats stats = attachment.stats();
    if (stop.stop_requested()) return {SourceState::stopped};
    if (!stats.live) return outcome;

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
    logged = std::move(outcome);
    if (!sleep_unless(stop, back_off.next())) return {SourceState::stopped};
  }
}

/// Also if it was stopped before it could say so itself.
bool is_camera(const SourceConfig& config, const SourceStats& stats) {
  return stats.live || (stats.received == 0 && !config.loops && config.may_be_live);
}

}  // namespace

Ending run_source(const Assignment& assignment, Attachment& attachment, FileReading* reading,
                  const std::stop_token& stop, std::atomic<std::uint64_t>& reconnects) {
  const std::string& name = attachment.info().name;
  FileReading::Start start = FileReading::Start::read;
  std::unique_ptr<Source> source;
  Outcome outcome = outcome_of([&] {
    if (reading) start = reading->begin(stop);
    if (start == FileReading::Start::read) source = make_source(assignment, name, reading);
  });
  if (start == FileReading::Start::stopped) outcome = {SourceState::stopped};
  if (source) {
    report_connecting(assignment, attachment);
    outcome = keep_running(*source, attachment, stop, reconnects);
  }

  const bool was_stopped = outcome.state == SourceState::stopped;
  if (source && !was_stopped && reading && reading->give_way_if_changed()) {
    log(LogLevel::info, "source ", in_quotes(name), ": the file changed while it was read");
    attachment.detach(SourceState::stopped, "the file changed while it was read");
    return Ending::changed;
  }
  if (!was_stopped && outcome.state != SourceState::ended) {
    log_failure(LogLevel::error, name, outcome, "");
    attachment.detach(outcome.state, outcome.cause);
    return Ending::failed;
  }
  const SourceStats stats = attachment.stats();
  if (is_camera(assignment.recipe.config, stats)) outcome.state = SourceState::ended;
  log(stats.live ? LogLevel::info : LogLevel::debug, "source ", in_quotes(name), ": ",
      name_of(outcome.state), ": ", was_stopped ? "it was stopped" : "the input is at its end");
  attachment.detach(outcome.state, "");
  return was_stopped ? Ending::stopped : Ending::complete;
}

}  // namespace penstock
