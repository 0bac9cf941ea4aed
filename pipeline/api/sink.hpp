#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/api/record.hpp"

namespace penstock {

/// Thrown by a sink that can never work again, such as one on a closed pipe.
class SinkClosed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Thrown by a sink that has no room, or that a person can make work again. Its records are kept
/// for as long as that takes, and files wait.
class SinkWaits : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Whether an `errno` says that a disk takes nothing for now, whatever the path.
inline bool is_disk_trouble(int error) {
  return error == ENOSPC || error == EDQUOT || error == EFBIG || error == EROFS || error == EIO;
}

/// One series of a sink's own, about one source.
struct Measure {
  enum class Kind : std::uint8_t { value, events_total, trigger_active, value_max, value_min };

  Kind kind = Kind::value;
  std::vector<std::pair<std::string, std::string>> labels;  ///< Beside `pipeline` and `source`.
  double value = 0;
};

/// What the runtime does for a sink. It outlives the sink, and any thread may call it.
class SinkHost {
 public:
  virtual ~SinkHost() = default;

  virtual const std::string& name() const = 0;
  /// The folder for what must outlast the process. Whoever needs it first creates it.
  virtual const std::string& state_dir() const = 0;
  /// For a sink whose `write` works while its far end does not. It is up unless it says otherwise.
  virtual void set_reachable(bool reachable) = 0;
  /// Counts records as dropped that `write` had taken, such as those that a full spool lets go.
  virtual void count_lost(std::uint64_t records) = 0;
  /// The same for those of files, which makes the run a failure.
  virtual void count_failed(std::uint64_t records) = 0;
  /// From `close`: so many are kept for a later run to deliver. A run over files has then failed.
  virtual void count_kept(std::uint64_t /*records*/) {}
  /// For a sink that keeps more than its queue shows: while this is set, sources that block wait,
  /// as they do for a full queue. Live ones go on.
  virtual void hold_files(bool /*holds*/) {}
  /// The sink's thread only: it has completed a file of its own, such as a clip. That is synced
  /// before the progress of a resumed source moves on.
  virtual void note_completed(const std::string& /*path*/) {}
  /// Gives the sinks a `health` record of that source, with a copy of `data`, a table. It is lost
  /// only if the source's pipeline has been removed.
  virtual void announce(const SourceInfo& source, Value data) = 0;
};

/// Has a thread and a bounded queue of its own, so it may block. Making one opens nothing. The
/// order is `open`, then on its thread `begin`, any of `write`, `end_source` and `tick`, and
/// `close`. If a reload is given up, the destructor follows `open`.
class Sink {
 public:
  virtual ~Sink() = default;

  /// An exception fails the start, or the reload. The sink of the same name that this one replaces
  /// may still be writing.
  virtual void open(SinkHost& /*host*/) {}
  /// The sink that this one replaces has closed. After an exception it is called again, like
  /// `write`.
  virtual void begin() {}

  /// Writes the first of `records` and as many more as it can, and returns how many are out of our
  /// hands. If it cannot write even the first it throws, and is offered them again after a pause:
  /// for 3 s, or for as long as it throws `SinkWaits`.
  virtual std::size_t write(std::span<const Record> records) = 0;

  /// After a source's last item, and again after each later announcement. Also once a reload has
  /// taken the source's pipeline out of `inputs`. This and the next two log an exception and go on,
  /// but this one is called again for as long as it throws `SinkWaits`.
  virtual void end_source(const SourceInfo& /*source*/) {}
  /// About ten times a second, unless `write` blocks.
  virtual void tick() {}
  /// Finishes its files. At shutdown all sinks together have about half a second for it.
  virtual void close() {}

  /// Any thread: whether it is still working off what it was given. The service waits for that
  /// before it ends, so the wait must be bounded, also while the far end is down.
  virtual bool is_busy() const { return false; }

  /// How many `Record::frame` handles it may have at once, queued ones included. Sources that block
  /// lose no frame: they wait while half as many of theirs are queued. It must let go of them all
  /// by the end of its destructor.
  virtual std::size_t frames_wanted() const { return 0; }
  /// Whether it writes all its records as JSON. They then come with `Record::json_line`, which is
  /// made once for all such sinks, on several threads.
  virtual bool wants_json() const { return false; }
};

// A sink derives from these too if it has a use for them.

/// Gets the compressed packets and the `end_source` of every source, whatever its `inputs`.
class TakesPackets {
 public:
  virtual ~TakesPackets() = default;

  /// That source's thread, at any time from `open` to the destructor. It must not wait for output.
  virtual void take_packet(const SourceInfo& source,
                           const std::shared_ptr<const Packet>& packet) = 0;
};

/// Has series of its own in the metrics.
class GivesMeasures {
 public:
  virtual ~GivesMeasures() = default;

  /// Any thread, at a scrape, while `write` may be running: appends what it has on `source`.
  virtual void measure(const SourceInfo& source, std::vector<Measure>& measures) = 0;
};

/// Appends to files. They are synced before a resumed file's progress moves past their records, so
/// that a power cut leaves no hole.
class WritesFiles {
 public:
  virtual ~WritesFiles() = default;

  /// The sink's thread: those that may have that source's latest records. Each is opened and closed
  /// again, which ends the process's `fcntl` locks on it.
  virtual std::vector<std::string> paths_of(const std::string& source) const = 0;
};

/// Can read its own output. After a crash, any other sink gets about a second of a resumed file's
/// records twice, with the same ids.
class FindsWritten {
 public:
  virtual ~FindsWritten() = default;

  /// Before the first `write` for such a file. The last that is known is that this sink was about
  /// to write the record `from` of `series`. Returns the `number` of that and of each later one
  /// that its output has, in any order; it is not offered those again.
  virtual std::vector<std::uint64_t> find_written(const SourceInfo& source, std::uint64_t series,
                                                  std::uint64_t from) = 0;
};

}  // namespace penstock
