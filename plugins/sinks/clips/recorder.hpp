#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pipeline/api/log_throttle.hpp"
#include "pipeline/api/sink.hpp"
#include "plugins/sinks/clips/backlog.hpp"
#include "plugins/sinks/clips/clip_file.hpp"
#include "plugins/sinks/clips/clip_store.hpp"
#include "plugins/sinks/recording/disk_watch.hpp"

namespace penstock {

/// How far a source's records have come, most of which the sink never sees.
struct Progress {
  static constexpr std::int64_t kEnded = std::numeric_limits<std::int64_t>::max();

  std::shared_ptr<SourceHandle> source;
  std::int64_t queued_ns = 0;   ///< The records up to this time were in the queue at the last tick.
  std::int64_t settled_ns = 0;  ///< Those up to this one have been read.
};

struct ClipOptions {
  std::int64_t before_ns = 0;
  std::int64_t after_ns = 0;
  std::size_t buffer_bytes = 0;
};

/// Makes one camera's or sensor's clips, from its backlog and the events that name it. The two come
/// in any order and meet by their `time`, which is always by the `ClipClock`. All but `backlog` is
/// for the sink's thread.
///
///     no clip ─an event, and its keyframe─► writing ◄─an event that overlaps─ waiting ─► announced
///                                              └──────────every event is covered──┘
class Recorder {
 public:
  /// `store`, `disk` and `host` must outlive it.
  Recorder(std::string camera, const ClipOptions& options, ClipStore& store, DiskWatch& disk,
           SinkHost& host);

  Backlog& backlog() { return backlog_; }
  void add_event(const Record& record, std::int64_t time_ns,
                 const std::shared_ptr<const Progress>& origin);

  /// Writes what can be written by now.
  void advance();
  /// The same, and then waits for nothing more.
  void close();
  /// Lets go of the packets that no event can ask for, now that the camera's own records have been
  /// read up to `settled_ns`.
  void trim(std::int64_t settled_ns);

  /// Why a clip of a file's events cannot go on until the disk takes data. Empty if none waits.
  const std::string& obstacle() const { return obstacle_; }
  /// Files have been held until now, so their silence ends no clip.
  void excuse_silence();

  bool has_work() const { return clip_ || !events_.empty(); }
  /// Whether its last clip could not be written, though the sink's folder worked.
  bool has_failed() const { return has_failed_; }

 private:
  struct Event {
    std::string id;
    std::shared_ptr<const Progress> origin;
    std::int64_t arrival_ns = 0;
    /// Set if a clip has a part of it: the packet that the rest starts from.
    std::optional<std::uint64_t> resume_index;
  };
  using Events = std::multimap<std::int64_t, Event>;

  struct Clip {
    std::unique_ptr<ClipFile> file;
    std::uint64_t next_index = 0;
    std::int64_t written_ns = 0;  ///< When a packet last went in, by `steady_ns`.
    std::int64_t end_ns = 0;      ///< The `time` of its last frame.
    // An event from the one time to the other belongs in this clip.
    std::int64_t earliest_ns = 0;
    std::int64_t latest_ns = 0;
    // Of the events that it has covered.
    std::uint64_t events = 0;
    std::vector<std::string> event_ids;
    std::set<std::shared_ptr<const Progress>> origins;
    std::shared_ptr<SourceHandle> source;
    bool is_ending = false;  ///< Its file has been told so, and takes no more.
  };

  // Each returns whether it got any further.
  bool begin_clip(const Backlog::State& stream);
  bool continue_clip(const Backlog::State& stream);

  void append(const Backlog::Entry& entry, const Cadence& cadence);
  void list_event(const Event& event);
  void end_clip();
  void announce();
  void give_up_clip(const std::string& cause);
  void log_loss(const std::string& cause);

  const std::string camera_;
  const ClipOptions options_;
  ClipStore& store_;
  DiskWatch& disk_;
  SinkHost& host_;
  Backlog backlog_;
  Events events_;  ///< By `time`: those that no clip has covered to their end.
  std::optional<Clip> clip_;
  std::int64_t retry_ns_ = 0;
  bool has_failed_ = false;
  bool has_files_ = false;  ///< Whether any event was a file's.
  std::string obstacle_;
  std::int64_t excused_ns_ = 0;  ///< By `steady_ns`.
  /// How far a sensor's own event has lain behind the records that came before it, at most.
  std::int64_t most_lag_ns_ = 0;
  LogThrottle loss_log_{60 * kNsPerSecond};
  bool is_closing_ = false;
};

}  // namespace penstock
