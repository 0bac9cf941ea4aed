#pragma once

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

/// One series of a sink's own, about one source.
struct Measure {
  enum class Kind : std::uint8_t { value, events_total, trigger_active };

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
  /// The same for those lost to an error, which makes the run a failure.
  virtual void count_failed(std::uint64_t records) { count_lost(records); }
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
  /// hands. If it cannot write even the first it throws, and is offered them again after a pause.
  virtual std::size_t write(std::span<const Record> records) = 0;

  /// After a source's last item, and again after each later announcement. Also once a reload has
  /// taken the source's pipeline out of `inputs`. This and the next two log an exception and go on.
  virtual void end_source(const SourceInfo& /*source*/) {}
  /// About ten times a second, unless `write` blocks.
  virtual void tick() {}
  /// Finishes its files. At shutdown all sinks together have about half a second for it.
  virtual void close() {}

  /// Any thread: whether it is still working off what it was given. The service waits for that
  /// before it ends, so the wait must be bounded, also while the far end is down.
  virtual bool is_busy() const { return false; }

  /// Whether it gets the packets and the `end_source` of every source, whatever its `inputs`.
  virtual bool wants_packets() const { return false; }
  /// That source's thread, at any time from `open` to the destructor. It must not wait for output.
  virtual void take_packet(const SourceInfo& /*source*/,
                           const std::shared_ptr<const Packet>& /*packet*/) {}

  /// How many `Record::frame` handles it may have at once, queued ones included. Sources that block
  /// lose no frame: they wait while half as many of theirs are queued. It must let go of them all
  /// by the end of its destructor.
  virtual std::size_t frames_wanted() const { return 0; }

  /// Any thread, at a scrape, while `write` may be running: appends what it has on `source`.
  virtual void measure(const SourceInfo& /*source*/, std::vector<Measure>& /*measures*/) {}
};

}  // namespace penstock
