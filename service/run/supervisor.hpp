#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "pipeline/runtime/runtime.hpp"
#include "service/config/config.hpp"
#include "service/monitor/metrics.hpp"
#include "service/run/shard.hpp"

namespace penstock {

/// Runs the sources, each on a thread of its own while it is open:
///
///     attach ─► run ─► ended or failed ─► detach ─► retired ─► a glob's next file
///                ▲  └─► if live: report, back off ─┐
///                └─────────────────────────────────┘
///
/// One thread starts and stops; any may read.
class Supervisor {
 public:
  /// So many of the globs' finished files stay in the metrics. Older ones count in `totals` only.
  static constexpr std::size_t kKeptFiles = 256;

  struct Totals {
    std::uint64_t sources = 0;  ///< A glob counts once for each file.
    std::uint64_t finished = 0;
    std::uint64_t failed = 0;
    std::uint64_t processed = 0;
    std::uint64_t dropped = 0;
  };

  Supervisor();
  /// Stops the sources and waits for them, without limit.
  ~Supervisor();

  /// `type` and `pipeline` must outlive the supervisor.
  void start(const SourceConfig& config, const SourceType& type, Pipeline& pipeline,
             const Shard& shard);

  /// Asks all sources to stop and soon closes their rings. None is attached afterwards.
  void stop();

  /// Whether, within `limit`, every source has retired or, after `stop`, has been detached.
  bool wait(std::chrono::milliseconds limit);

  std::vector<WatchedSource> sources() const;
  Totals totals() const;

 private:
  struct Group;
  using Entry = std::list<WatchedSource>::iterator;

  void work(Group& group);
  /// With the lock held. The end of `sources_` if the pipeline refuses it.
  Entry attach_next(Group& group, Setting& params);
  /// Whether it ended well.
  bool run_to_end(const Group& group, const Setting& params, WatchedSource& source);
  void retire(const Group& group, Entry entry, bool ended_well);
  /// False if the supervisor is stopping.
  bool sleep(std::chrono::nanoseconds time) const;

  std::stop_source stop_;
  mutable std::mutex mutex_;
  std::condition_variable all_done_;
  std::vector<std::unique_ptr<Group>> groups_;
  std::list<WatchedSource> sources_;
  std::list<WatchedSource> finished_files_;
  Totals totals_;  ///< Its items are those of the files in `finished_files_`, or once in it.
  std::size_t working_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace penstock
