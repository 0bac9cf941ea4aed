#include "service/run/supervisor.hpp"

#include <algorithm>
#include <deque>
#include <optional>
#include <set>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/quota.hpp"
#include "service/run/moves.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

/// For a source of samples to commit the part of a block that it has when it is stopped.
constexpr std::chrono::milliseconds kLastBlock = 500ms;
/// For a withdrawn source to hang up and for its ring to empty; and then for its jobs in flight.
constexpr std::chrono::milliseconds kWithdrawal = 1500ms;

/// Its own, a reader, and those of a few tracks.
constexpr std::uint64_t kThreadsForAFile = 8;

SourceOptions options_of(const Recipe& recipe, std::string name,
                         std::shared_ptr<FileProgress> progress = nullptr) {
  const SourceConfig& config = recipe.config;
  SourceOptions options{.info = {.name = std::move(name),
                                 .type = config.type,
                                 .labels = config.labels,
                                 .cameras = config.cameras},
                        .ring_slots = config.ring_slots,
                        .overflow = config.overflow,
                        .overrides = recipe.tuning};
  options.info.channel_names = config.channel_names;
  options.info.scale = config.scale;
  options.info.progress = std::move(progress);
  return options;
}

void add_items(Supervisor::Totals& totals, const Attachment& attachment) {
  const SourceStats stats = attachment.stats();
  totals.processed += stats.processed;
  totals.dropped += total_dropped(stats);
}

void add_finished(Supervisor::Totals& totals, const Attachment& attachment) {
  add_items(totals, attachment);
  if (attachment.stats().state == SourceState::stopped) ++totals.stopped;
}

const Assignment* find_in(const Plan& plan, const std::string& source) {
  const auto found = plan.find(source);
  return found == plan.end() ? nullptr : found->second.get();
}

/// `next` may be null.
bool has_input(const Assignment* next, const std::string& name, const std::string& location) {
  return next && next->inputs.contains(name) && next->inputs.at(name).location == location;
}

}  // namespace

/// An input with a thread.
struct Supervisor::Run {
  /// The one that it follows now. It keeps the pipeline, also for a stuck one.
  std::shared_ptr<const Assignment> assignment;
  Assignment own;  ///< For its thread: the one that it began with, less pipeline and other inputs.
  std::shared_ptr<Attachment> attachment;
  std::shared_ptr<FileReading> reading;  ///< Null unless its input has a stamp.
  Runs* list = nullptr;                  ///< The one that it is in.
  bool is_late = false;                  ///< For a move, without which it does not go on.
  std::atomic<std::uint64_t> reconnects = 0;
  std::optional<Quota> quota;  ///< For `thread`.
  std::jthread thread;

  const std::string& group() const { return own.recipe.config.name; }
  const std::string& name() const { return attachment->info().name; }
};

struct Supervisor::Group {
  struct Finished {
    SourceInput input;  ///< A file has the stamp with which it was opened.
    bool has_failed = false;
    bool never_began = false;
  };

  std::shared_ptr<const Assignment> assignment;
  std::deque<std::string> waiting;
  std::set<std::string> open;
  std::map<std::string, Finished> finished;
  /// The last reading of each file that is finished or has changed, for the next to go on from.
  std::map<std::string, std::shared_ptr<FileReading>> readings;
  bool is_changing = false;  ///< Until `start` brings its assignment, and queues what is due.
};

Supervisor::Supervisor() = default;

Supervisor::~Supervisor() {
  stop();
  Lock lock(mutex_);
  changed_.wait(lock, [this] { return is_idle() && stuck_.empty(); });
}

std::size_t Supervisor::make_way(const Plan& plan) {
  Lock lock(mutex_);
  for (const auto& [name, group] : groups_) {
    group->is_changing = find_in(plan, name) != group->assignment.get();
    if (group->is_changing) group->waiting.clear();
  }
  for (auto each = open_.begin(); each != open_.end();) {
    const auto run = each++;
    const Assignment* next = find_in(plan, run->group());
    if (next == groups_.at(run->group())->assignment.get()) continue;
    // A file that leaves a drop folder while it is open can still be read to its end.
    const bool stays = has_input(next, run->name(), run->own.inputs.at(run->name()).location) ||
                       (next && next->is_relisted);
    if (!stays || !next->recipe.can_follow(run->assignment->recipe)) withdraw(run);
  }
  const std::size_t count = withdrawn_.size();
  wait_for_withdrawn(lock);
  return count;
}

void Supervisor::withdraw(Runs::iterator run) {
  withdrawn_.splice(withdrawn_.end(), open_, run);
  run->list = &withdrawn_;
}

Supervisor::Updates Supervisor::update(const Plan& plan) {
  Moves moves;
  Lock lock(mutex_);
  for (const Run& run : open_) {
    const std::shared_ptr<const Assignment>& next = plan.at(run.group());
    if (run.is_late || (next != run.assignment && next->recipe != run.assignment->recipe)) {
      moves[run.attachment] = {.from = run.assignment, .to = next};
    }
  }
  // Without the lock, so that neither a scrape nor a source that ends must wait.
  lock.unlock();
  carry_out(moves, stop_.get_token());
  lock.lock();

  Updates updates;
  for (auto each = open_.begin(); each != open_.end();) {
    const auto run = each++;
    const auto move = moves.find(run->attachment);
    if (move == moves.end()) continue;
    if (stop_.stop_requested() && move->second.outcome != Move::Outcome::done) continue;
    const bool was_late = std::exchange(run->is_late, move->second.outcome == Move::Outcome::late);
    if (move->second.outcome == Move::Outcome::refused) {
      Group& group = *groups_.at(run->group());
      group.is_changing = true;  // So that `start` opens it, also if the plan is no news.
      group.waiting.clear();
      withdraw(run);
      ++updates.stopped;
      continue;
    }
    ++updates.updated;
    if (!run->is_late) {
      run->assignment = move->second.to;
    } else if (!was_late) {
      log(LogLevel::info, "source ", in_quotes(run->name()),
          " takes the change once its items in flight have come through");
    }
  }
  wait_for_withdrawn(lock);
  return updates;
}

bool Supervisor::has_late() const {
  const Lock lock(mutex_);
  return std::ranges::any_of(open_, &Run::is_late);
}

// A request to stop runs the source's callbacks, so none is made with the lock held.
void Supervisor::ask_to_stop(Runs& runs, Lock& lock) {
  std::vector<std::stop_source> stops;
  for (Run& run : runs) stops.push_back(run.thread.get_stop_source());
  lock.unlock();
  for (std::stop_source& stop : stops) stop.request_stop();
  lock.lock();
}

void Supervisor::wait_for_withdrawn(Lock& lock) {
  const auto wait_for_all = [&](std::chrono::milliseconds limit) {
    changed_.wait_for(lock, limit, [this] { return withdrawn_.empty(); });
  };
  ask_to_stop(withdrawn_, lock);
  wait_for_all(kLastBlock);
  for (const Run& run : withdrawn_) run.attachment->close();
  wait_for_all(kWithdrawal);
  for (const Run& run : withdrawn_) {
    run.attachment->detach(SourceState::stopped, "");
    run.attachment->discard();
  }
  wait_for_all(kWithdrawal);
  for (Run& run : withdrawn_) {
    log(LogLevel::warn, "source ", in_quotes(run.name()), " did not stop in time; going on");
    groups_.at(run.group())->open.erase(run.name());
    add_items(totals_, *run.attachment);
    run.list = &stuck_;
  }
  stuck_.splice(stuck_.end(), withdrawn_);
}

std::size_t Supervisor::start(const Plan& plan) {
  const Lock lock(mutex_);
  std::erase_if(groups_, [&](const auto& group) { return !plan.contains(group.first); });
  std::size_t count = 0;
  for (const auto& [source, assignment] : plan) {
    std::unique_ptr<Group>& group = groups_[source];
    if (!group) group = std::make_unique<Group>();
    if (group->assignment == assignment && !group->is_changing) continue;
    group->assignment = assignment;
    forget_finished(*group);
    queue_due(*group);
    count += group->waiting.size();
    if (assignment->is_glob && !assignment->is_relisted && !group->waiting.empty()) {
      log(LogLevel::info, "source ", in_quotes(source), ": ",
          counted(group->waiting.size(), "file"), ", at most ", assignment->recipe.max_open(),
          " at a time");
    }
  }
  forget_ended();
  for (const auto& [source, group] : groups_) open_next(*group);
  return count;
}

void Supervisor::forget_ended() {
  for (std::list<Ended>* list : {&ended_, &ended_files_}) {
    list->remove_if([this](const Ended& ended) {
      const auto group = groups_.find(ended.group);
      const Attachment& attachment = *ended.source.attachment;
      if (group != groups_.end() && group->second->finished.contains(attachment.info().name)) {
        return false;
      }
      add_items(totals_, attachment);
      return true;
    });
  }
}

void Supervisor::forget_finished(Group& group) {
  const Assignment& next = *group.assignment;
  std::erase_if(group.finished, [&](const auto& entry) {
    const auto& [name, finished] = entry;
    const bool is_listed = has_input(&next, name, finished.input.location);
    const SourceInput* now = is_listed ? &next.inputs.at(name) : nullptr;
    const bool has_changed = now && now->stamp && now->stamp != finished.input.stamp &&
                             now->standing == SourceInput::Standing::due;
    const bool starts_anew = !is_listed || !next.recipe.config.endless_by.empty() ||
                             (finished.never_began && (has_changed || !next.is_relisted));
    if (starts_anew) group.readings.erase(name);
    if (has_changed || (starts_anew && finished.never_began)) {
      --totals_.finished;
      if (finished.has_failed) --totals_.failed;
    }
    return starts_anew || has_changed;
  });
  std::erase_if(group.readings,
                [&](const auto& entry) { return !next.inputs.contains(entry.first); });
}

void Supervisor::queue_due(Group& group) {
  group.is_changing = false;
  for (const auto& [name, input] : group.assignment->inputs) {
    if (input.standing == SourceInput::Standing::due && !group.open.contains(name) &&
        !group.finished.contains(name)) {
      group.waiting.push_back(name);
    }
  }
}

std::optional<Supervisor::Runs::iterator> Supervisor::open_next(Group& group, std::jthread* idle) {
  const Recipe& recipe = group.assignment->recipe;
  std::optional<Runs::iterator> heir;
  while (!group.waiting.empty() && group.open.size() < recipe.max_open() &&
         !stop_.stop_requested()) {
    const auto run = open_.emplace(open_.end());
    run->assignment = group.assignment;
    run->list = &open_;
    const std::string name = group.waiting.front();
    try {
      run->own = only_input(*group.assignment, name);
      run->quota = reserve_thread(group);
      if (!run->quota) {
        open_.erase(run);
        break;
      }
      if (const SourceInput& input = group.assignment->inputs.at(name); input.stamp) {
        const auto earlier = group.readings.extract(name);
        run->reading =
            std::make_shared<FileReading>(FileKey{name, input.location}, recipe.config.settle_ns,
                                          recipe.store, earlier ? earlier.mapped() : nullptr);
      }
      run->attachment = recipe.pipeline->attach(options_of(recipe, name, run->reading));
      if (idle && !heir) {
        run->thread = std::move(*idle);
        heir = run;
      } else {
        run->thread = std::jthread([this, run](const std::stop_token& stop) {
          for (std::optional next = run; next;) next = work(*next, stop);
        });
      }
      group.open.insert(name);
    } catch (const std::exception& error) {
      refuse(group, name, std::move(run->attachment), error.what());
      open_.erase(run);
    }
    group.waiting.pop_front();
  }
  return heir;
}

// A source needs another thread to read with, and keeps its own while it waits for that. A crowd of
// them could take every thread and leave none a reader, so they get half at most. A file is not
// tried again and may need more, so those of a glob wait for their turn well before that.
std::optional<Quota> Supervisor::reserve_thread(const Group& group) const {
  const std::uint64_t sources = open_.size() + withdrawn_.size() + stuck_.size();
  const QuotaUse use = quota_use(Resource::threads);
  const bool can_wait = !group.open.empty() && group.assignment->recipe.config.endless_by.empty();
  if (can_wait &&
      (kThreadsForAFile * sources > use.limit || use.used + kThreadsForAFile > use.limit))
    return std::nullopt;
  if (2 * sources <= use.limit) return Quota(Resource::threads, 1);
  throw SourceError(
      SourceState::failed,
      concat("no room for 2 threads: sources may take ", use.limit, ", which is enough for ",
             use.limit / 2, " of them; raise the limit with ", remedy_for(Resource::threads)));
}

void Supervisor::refuse(Group& group, const std::string& name,
                        std::shared_ptr<Attachment> attachment, const std::string& cause) {
  log(LogLevel::error, "source ", in_quotes(name), ": failed: ", cause);
  group.finished[name] = {group.assignment->inputs.at(name), true, true};
  ++totals_.finished;
  ++totals_.failed;
  const Recipe& recipe = group.assignment->recipe;
  try {
    if (!attachment) attachment = recipe.pipeline->attach(options_of(recipe, name));
  } catch (const std::exception&) {
    return;  // Then that was the cause, and the log has it.
  }
  attachment->detach(SourceState::failed, cause);
  keep_ended(group, {std::move(attachment), 0});
}

std::optional<Supervisor::Runs::iterator> Supervisor::work(Runs::iterator run,
                                                           const std::stop_token& stop) {
  const Ending ending =
      run_source(run->own, *run->attachment, run->reading.get(), stop, run->reconnects);
  // Short files never fill their rings, so only this wait bounds them behind a slow sink.
  run->attachment->wait_until_retired(stop_.get_token());
  std::jthread earlier;  // Declared first, so that it is joined after the lock.
  const Lock lock(mutex_);
  run->quota.reset();  // For the next file of a glob.
  if (run->list != &stuck_) note_ending(*run, ending);
  // The thread of one that was withdrawn is asked to stop, and its glob has none waiting.
  const auto next =
      run->list == &open_ ? open_next(*groups_.at(run->group()), &run->thread) : std::nullopt;
  if (!next) earlier = std::exchange(last_thread_, std::move(run->thread));
  run->list->erase(run);
  if (!next) changed_.notify_all();
  return next;
}

void Supervisor::note_ending(const Run& run, Ending ending) {
  Group& group = *groups_.at(run.group());
  group.open.erase(run.name());
  const SourceStats stats = run.attachment->stats();
  const bool is_cut_short = ending == Ending::stopped ||
                            stats.dropped.at(static_cast<std::size_t>(DropReason::shutdown)) > 0;
  if (run.list == &withdrawn_ && (is_cut_short || ending == Ending::changed)) {
    add_items(totals_, *run.attachment);
    return;
  }
  // With `resume`, the store has all that the next reading needs.
  if (run.reading && !run.assignment->recipe.store) group.readings[run.name()] = run.reading;
  if (ending == Ending::changed) {
    add_items(totals_, *run.attachment);
    // Otherwise the next listing brings it back.
    if (!group.is_changing && !group.assignment->recipe.config.watch) {
      group.waiting.push_back(run.name());
    }
    return;
  }
  ++totals_.finished;
  const bool has_failed = ending == Ending::failed;
  if (has_failed) ++totals_.failed;
  SourceInput input = run.own.inputs.at(run.name());
  if (const auto entry = run.reading ? run.reading->entry() : std::nullopt)
    input.stamp = entry->stamp;
  group.finished[run.name()] = {std::move(input), has_failed, has_failed && stats.received == 0};
  keep_ended(group, {run.attachment, run.reconnects});
}

void Supervisor::keep_ended(const Group& group, WatchedSource source) {
  std::list<Ended>& ended = group.assignment->is_glob ? ended_files_ : ended_;
  ended.push_back({group.assignment->recipe.config.name, std::move(source)});
  if (ended_files_.size() > kKeptFiles && ended_files_.front().source.attachment->is_retired()) {
    add_finished(totals_, *ended_files_.front().source.attachment);
    ended_files_.pop_front();
  }
}

void Supervisor::stop() {
  Lock lock(mutex_);
  stop_.request_stop();
  ask_to_stop(open_, lock);
  changed_.wait_for(lock, kLastBlock, [this] { return is_idle(); });
  for (const Run& run : open_) run.attachment->close();
}

bool Supervisor::wait(std::chrono::milliseconds limit) {
  Lock lock(mutex_);
  return changed_.wait_for(lock, limit, [this] { return is_idle(); });
}

bool Supervisor::has_stuck() const {
  const Lock lock(mutex_);
  return !stuck_.empty();
}

std::vector<WatchedSource> Supervisor::watched() const {
  std::vector<WatchedSource> all;
  for (const std::list<Ended>* list : {&ended_files_, &ended_}) {
    for (const Ended& ended : *list) all.push_back(ended.source);
  }
  for (const Runs* runs : {&open_, &withdrawn_}) {
    for (const Run& run : *runs) all.push_back({run.attachment, run.reconnects});
  }
  return all;
}

std::vector<WatchedSource> Supervisor::sources() const {
  const Lock lock(mutex_);
  return watched();
}

Supervisor::Totals Supervisor::totals() const {
  const Lock lock(mutex_);
  Totals totals = totals_;
  for (const auto& [name, group] : groups_) totals.waiting += group->waiting.size();
  totals.sources = totals.finished + open_.size() + totals.waiting;
  for (const WatchedSource& source : watched()) add_finished(totals, *source.attachment);
  return totals;
}

}  // namespace penstock
