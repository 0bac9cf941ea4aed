#pragma once

#include <chrono>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "pipeline/api/sink.hpp"
#include "pipeline/api/source.hpp"
#include "pipeline/device/device.hpp"
#include "pipeline/runtime/options.hpp"
#include "pipeline/runtime/stage_graph.hpp"
#include "pipeline/runtime/stats.hpp"

namespace penstock {

/// A source's place in a pipeline, as its owner sees it. Any thread may call these. Once it
/// has retired or its pipeline is gone, only `info`, `snapshot` and `stats` may be called.
class Attachment : public Ingest {
 public:
  /// Refuses further items and frees a blocked `commit`. What is queued still goes through.
  virtual void close() = 0;
  /// Closes the ring, and ends the source with a last `health` record behind its last item, unless
  /// that is its state already. Its memory then returns to the arena.
  virtual void detach(SourceState state, std::string detail) = 0;
  /// Drops what is queued, with the reason `shutdown`, so that neither a pause nor a full sink
  /// delays its retirement.
  virtual void discard() = 0;
  /// Whether, after `detach`, all its records have been handed to the sinks.
  virtual bool is_retired() const = 0;

  /// The next frame to be delivered. Its `frame` is null if the source gives no video or ends
  /// first. Those who ask meanwhile share it, and it holds one slot until all have let go.
  virtual std::shared_future<Snapshot> snapshot() = 0;

  virtual SourceStats stats() const = 0;
};

/// Lives until `Runtime::remove_pipeline`, or as long as the runtime. Any thread may call these.
class Pipeline {
 public:
  virtual ~Pipeline() = default;

  virtual const std::string& name() const = 0;
  virtual const Device& device() const = 0;
  virtual const StageGraph& graph() const = 0;
  virtual std::uint32_t lanes() const = 0;
  virtual std::uint32_t max_batch() const = 0;

  /// At any time. The source is `connecting`, with no record until it reports or commits.
  virtual std::shared_ptr<Attachment> attach(SourceOptions options) = 0;

  /// Jobs in flight finish and no new one starts. Sources that block wait; the others' items are
  /// dropped with the reason `paused`.
  virtual void set_paused(bool paused) = 0;

  virtual PipelineStats stats() const = 0;
};

class SinkRunner;
/// A sink that is open and not yet installed. Letting go of it leaves nothing behind.
using OpenedSink = std::shared_ptr<SinkRunner>;

struct SinkChange {
  std::vector<std::string> remove;
  std::vector<SinkOptions> reroute;  ///< New `inputs` and `accept` for the sinks of these names.
  std::vector<OpenedSink> install;
};

/// Owns the threads: a dispatcher for each device, a delivery thread for each pipeline, and one for
/// each sink. One thread at a time adds and removes pipelines, and drains; any may do the rest.
class Runtime {
 public:
  explicit Runtime(RuntimeOptions options);
  /// Drops what `drain` has not dealt with. Waits for running kernels and for a sink's `write`.
  ~Runtime();

  /// The part of adding a sink that can fail.
  OpenedSink open_sink(SinkOptions options, std::unique_ptr<Sink> sink) const;
  /// It takes over from the sink of the same name, if there is one: each record goes to one of the
  /// two, and the new one begins once the old one has written its share and closed.
  void install_sink(const OpenedSink& sink);
  void add_sink(SinkOptions options, std::unique_ptr<Sink> sink);
  /// In one step: each record goes to the sinks as they were, or as they will be. Even an empty
  /// change destroys the sinks that have closed since the last one.
  void change_sinks(const SinkChange& change);
  /// Returns at once. The sink writes what it has been given, and closes.
  void remove_sink(const std::string& name, bool is_watcher = false);

  /// Allocates the lanes and captures the graphs. Pipelines given the same `device` share its
  /// dispatcher and its arenas.
  Pipeline& add_pipeline(PipelineOptions options, StageGraph graph,
                         const std::shared_ptr<Device>& device);

  /// Detaches the sources that it still has, drops what they have queued, and waits for its jobs
  /// in flight. Until then a second pipeline of the same name may run beside it.
  void remove_pipeline(Pipeline& pipeline);

  /// Detaches all sources, lifts pauses, waits until the sinks have written everything, and closes
  /// them. Items still in a ring after half of `limit` are dropped with the reason `shutdown`.
  /// False if the time ran out; a sink may then be stuck in `write`.
  bool drain(std::chrono::milliseconds limit);

  /// Whether every record handed to the sinks so far has been written or dropped, and none is busy.
  bool sinks_idle() const;

  /// Empty if all is well; else the fault, or that a device has not answered for 30 s.
  std::string trouble() const;

  std::vector<SinkStats> sink_stats() const;
  /// The sums of the counts of the sinks that were replaced or removed.
  SinkStats former_sinks() const;
  /// What the sinks export about a source. A `value` is left out unless the source is up.
  std::vector<Measure> measures(const Attachment& source) const;
  MemoryStats memory_stats() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace penstock
