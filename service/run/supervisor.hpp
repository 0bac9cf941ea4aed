#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <vector>

#include "pipeline/api/quota.hpp"
#include "service/monitor/metrics.hpp"
#include "service/run/source_loop.hpp"

namespace penstock {

/// Follows a plan. Each input has a thread of its own while it is open:
///
///     waiting ─► open ─► ended or failed ─► retired ─► finished, and a glob's next file opens
///                 └─► withdrawn ─► retired, or else given up as stuck
///
/// One thread at a time changes the plan; any may read, or stop.
class Supervisor {
 public:
  /// So many of the globs' finished files stay in the metrics. Older ones count in `totals` only.
  static constexpr std::size_t kKeptFiles = 256;

  struct Totals {
    std::uint64_t sources = 0;  ///< A glob counts once for each file.
    std::uint64_t finished = 0;
    std::uint64_t failed = 0;
    std::uint64_t stopped = 0;  ///< Of those finished, the files that were stopped part-way.
    std::uint64_t waiting = 0;  ///< For their turn.
    std::uint64_t processed = 0;
    std::uint64_t dropped = 0;
  };

  Supervisor();
  /// Stops the sources and waits for them, without limit.
  ~Supervisor();

  struct Updates {
    std::size_t updated = 0;
    std::size_t stopped = 0;
  };

  /// Ends the open inputs that `plan` lacks or that cannot follow it, and returns their number.
  /// It takes a few seconds at most, whatever they do.
  std::size_t make_way(const Plan& plan);

  /// After `make_way`: gives the open inputs their new parameters and pipelines while they run. One
  /// that cannot take them is ended, so that `start` opens it anew.
  Updates update(const Plan& plan);
  /// Whether an input's items in flight were too slow for `update`, so that it waits for another.
  bool has_late() const;

  /// After `update`: opens what is neither open nor finished, and returns how much that is. An
  /// input is finished for as long as its name and location stay, unless it failed with no item or
  /// is a file that has changed.
  std::size_t start(const Plan& plan);

  /// Asks all sources to stop and soon closes their rings. None is attached afterwards.
  void stop();

  /// Whether, within `limit`, every source has retired or, after `stop`, has been detached. Those
  /// given up as stuck do not count.
  bool wait(std::chrono::milliseconds limit);
  bool has_stuck() const;

  std::vector<WatchedSource> sources() const;
  Totals totals() const;

 private:
  struct Run;
  struct Group;
  using Runs = std::list<Run>;
  using Lock = std::unique_lock<std::mutex>;

  struct Ended {
    std::string group;
    WatchedSource source;
  };

  /// Returns the next file of its glob, if the thread goes on with one.
  std::optional<Runs::iterator> work(Runs::iterator run, const std::stop_token& stop);

  // With the lock held.
  bool is_idle() const { return open_.empty() && withdrawn_.empty(); }
  static void ask_to_stop(Runs& runs, Lock& lock);
  void withdraw(Runs::iterator run);
  void wait_for_withdrawn(Lock& lock);
  void forget_finished(Group& group);
  void forget_ended();
  static void queue_due(Group& group);
  /// The first that it opens takes over `idle`, the caller's own thread, and is returned. To start
  /// and end a thread for each would hold up a folder of photos.
  std::optional<Runs::iterator> open_next(Group& group, std::jthread* idle = nullptr);
  /// Nothing if a glob's file had better wait for another of its files to end. Throws
  /// `SourceError`.
  std::optional<Quota> reserve_thread(const Group& group) const;
  /// Shows an input that cannot be given a thread as failed. `attachment` may be null.
  void refuse(Group& group, const std::string& name, std::shared_ptr<Attachment> attachment,
              const std::string& cause);
  void keep_ended(const Group& group, WatchedSource source);
  void note_ending(const Run& run, Ending ending);
  std::vector<WatchedSource> watched() const;

  std::stop_source stop_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::unique_ptr<Group>> groups_;
  Runs open_;
  Runs withdrawn_;
  Runs stuck_;
  /// No thread can join itself, so each that ends leaves itself here and joins the one before.
  std::jthread last_thread_;
  std::list<Ended> ended_;
  std::list<Ended> ended_files_;
  Totals totals_;  ///< Its items are those of the sources that `sources` gives no more.
};

}  // namespace penstock
