#include "service/run/supervisor.hpp"

#include <algorithm>
#include <numeric>
#include <random>

#include "service/run/file_glob.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kFirstBackOff = 250ms;
constexpr std::chrono::milliseconds kLongestBackOff = 5s;
/// For a source of samples to commit the part of a block that it has when it is stopped.
constexpr std::chrono::milliseconds kLastBlock = 500ms;

/// From half of `time` to all of it, so that cameras that fell together do not return together.
std::chrono::milliseconds jittered(std::chrono::milliseconds time) {
  std::random_device random;
  return time / 2 + time * (random() % 1024) / 2048;
}

SourceOptions options_of(const SourceConfig& config, std::string name) {
  SourceOptions options{.info = {.name = std::move(name),
                                 .type = config.type,
                                 .labels = config.labels,
                                 .cameras = config.cameras},
                        .ring_slots = config.ring_slots,
                        .overflow = config.overflow,
                        .overrides = config.overrides};
  for (const Setting& channel : config.params["channel_names"].list()) {
    options.info.channel_names.push_back(channel.text());
  }
  for (const Setting& scale : config.params["scale"].list()) {
    options.info.scale.push_back(scale.real());
  }
  return options;
}

struct Outcome {
  SourceState state = SourceState::ended;
  std::string cause;

  bool operator==(const Outcome&) const = default;
};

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

void add_items(Supervisor::Totals& totals, const SourceStats& stats) {
  totals.processed += stats.processed;
  totals.dropped = std::accumulate(stats.dropped.begin(), stats.dropped.end(), totals.dropped);
}

}  // namespace

/// One source of the configuration, which a glob makes many.
struct Supervisor::Group {
  SourceConfig config;
  const SourceType& type;
  Pipeline& pipeline;
  std::optional<GlobMatches> glob;  ///< Never with no files.
  Outcome refusal;                  ///< Why a glob gave none.
  std::size_t next = 0;

  std::size_t size() const { return glob ? glob->files.size() : 1; }
};

Supervisor::Supervisor() = default;

Supervisor::~Supervisor() {
  stop();
}

void Supervisor::start(const SourceConfig& config, const SourceType& type, Pipeline& pipeline,
                       const Shard& shard) {
  Group& group = *groups_.emplace_back(std::make_unique<Group>(Group{config, type, pipeline}));
  group.refusal = outcome_of([&] {
    const Setting& uri = config.params["uri"];
    auto glob = uri.is<std::string>() ? expand_glob(uri.text()) : std::nullopt;
    if (!glob) return;
    if (glob->files.empty()) throw std::runtime_error("no file matches " + printable(uri.text()));
    std::erase_if(glob->files, [&](const std::string& file) {
      return !shard.owns(config.name, config.name + "/" + printable(file));
    });
    const Setting& loop = config.params["loop"];
    if (loop.is<bool>() && loop.boolean() && glob->files.size() > config.max_open) {
      throw std::runtime_error(
          concat("with loop no file ends, so max_open must be at least ", glob->files.size()));
    }
    log(LogLevel::info, "source ", in_quotes(config.name), ": ",
        counted(glob->files.size(), "file"), ", at most ", config.max_open, " at a time");
    group.glob = std::move(glob);
  });
  if (!group.glob && !shard.owns(config.name, config.name)) return;
  const std::scoped_lock lock(mutex_);
  totals_.sources += group.size();
  for (std::size_t i = 0; i < std::min(config.max_open, group.size()); ++i) {
    threads_.emplace_back([this, &group] { work(group); });
    ++working_;
  }
}

void Supervisor::work(Group& group) {
  std::unique_lock lock(mutex_);
  while (group.next < group.size() && !stop_.stop_requested()) {
    Setting params = group.config.params;
    const auto entry = attach_next(group, params);
    if (entry == sources_.end()) continue;
    lock.unlock();
    const bool ended_well = run_to_end(group, params, *entry);
    // Short files never fill their rings, so only this wait bounds them behind a slow sink.
    for (auto pause = 1ms; !entry->attachment->is_retired() && sleep(pause);) {
      pause = std::min(pause * 2, 50ms);
    }
    lock.lock();
    retire(group, entry, ended_well);
  }
  if (--working_ == 0) all_done_.notify_all();
}

Supervisor::Entry Supervisor::attach_next(Group& group, Setting& params) {
  std::string name = group.config.name;
  if (group.glob) {
    const std::string& file = group.glob->files[group.next];
    name += "/" + printable(file);
    params.set("uri", group.glob->folder + "/" + file);
  }
  ++group.next;
  const Outcome outcome = outcome_of(
      [&] { sources_.push_back({group.pipeline.attach(options_of(group.config, name))}); });
  if (outcome.state == SourceState::ended) return std::prev(sources_.end());
  log_failure(LogLevel::error, name, outcome, "");
  ++totals_.finished;
  ++totals_.failed;
  return sources_.end();
}

bool Supervisor::run_to_end(const Group& group, const Setting& params, WatchedSource& watched) {
  Attachment& attachment = *watched.attachment;
  const std::string& name = attachment.info().name;
  std::unique_ptr<Source> source;
  Outcome outcome = group.refusal;
  if (outcome.state == SourceState::ended)
    outcome = outcome_of([&] { source = group.type.make(params); });

  Outcome logged;
  for (auto back_off = kFirstBackOff; source; back_off = std::min(back_off * 2, kLongestBackOff)) {
    const std::uint64_t received_before = attachment.stats().received;
    outcome = outcome_of([&] { source->run(attachment, stop_.get_token()); });
    const SourceStats stats = attachment.stats();
    if (stop_.stop_requested()) outcome = {};
    if (stop_.stop_requested() || !stats.live) break;

    if (outcome.state == SourceState::ended)
      outcome = {SourceState::unreachable, "the stream ended"};
    const bool was_up = stats.received > received_before;
    if (was_up) back_off = kFirstBackOff;
    // A camera that stays down is one failure, however often it is tried.
    log_failure(was_up || outcome != logged ? LogLevel::warn : LogLevel::debug, name, outcome,
                "; trying again");
    attachment.report(outcome.state, outcome.cause);
    logged = std::exchange(outcome, {});
    if (!sleep(jittered(back_off))) break;
    const std::scoped_lock lock(mutex_);
    ++watched.reconnects;
  }
  if (outcome.state != SourceState::ended) log_failure(LogLevel::error, name, outcome, "");
  attachment.detach(outcome.state, outcome.cause);
  return outcome.state == SourceState::ended;
}

void Supervisor::retire(const Group& group, Entry entry, bool ended_well) {
  ++totals_.finished;
  if (!ended_well) ++totals_.failed;
  if (!group.glob || !entry->attachment->is_retired()) return;
  add_items(totals_, entry->attachment->stats());
  finished_files_.splice(finished_files_.end(), sources_, entry);
  if (finished_files_.size() > kKeptFiles) finished_files_.pop_front();
}

bool Supervisor::sleep(std::chrono::nanoseconds time) const {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop_.get_token(), time, [] { return false; });
  return !stop_.stop_requested();
}

void Supervisor::stop() {
  stop_.request_stop();
  wait(kLastBlock);
  const std::scoped_lock lock(mutex_);
  for (const WatchedSource& source : sources_) source.attachment->close();
}

bool Supervisor::wait(std::chrono::milliseconds limit) {
  std::unique_lock lock(mutex_);
  return all_done_.wait_for(lock, limit, [this] { return working_ == 0; });
}

std::vector<WatchedSource> Supervisor::sources() const {
  const std::scoped_lock lock(mutex_);
  std::vector<WatchedSource> all(finished_files_.begin(), finished_files_.end());
  all.insert(all.end(), sources_.begin(), sources_.end());
  return all;
}

Supervisor::Totals Supervisor::totals() const {
  const std::scoped_lock lock(mutex_);
  Totals totals = totals_;
  for (const WatchedSource& source : sources_) add_items(totals, source.attachment->stats());
  return totals;
}

}  // namespace penstock
