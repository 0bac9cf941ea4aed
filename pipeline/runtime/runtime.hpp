#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "pipeline/api/sink.hpp"
#include "pipeline/api/source.hpp"
#include "pipeline/device/device.hpp"
#include "pipeline/intake/attachment.hpp"
#include "pipeline/plan/options.hpp"
#include "pipeline/plan/stage_graph.hpp"
#include "pipeline/plan/stats.hpp"

namespace penstock {

/// Lives until `Runtime::remove_pipeline`, or as long as the runtime. Any thread may call these.
class Pipeline {
 public:
  virtual ~Pipeline() = default;

  virtual const std::string& name() const = 0;
  virtual const Device& device() const = 0;
  virtual const StageGraph& graph() const = 0;
  virtual std::uint32_t lanes() const = 0;
  virtual std::uint32_t max_batch() const = 0;
  /// How many files it takes to keep the device busy, as far as its memory allows.
  virtual std::size_t files_at_once() const = 0;

  /// At any time. The source is `connecting`, with no record until it reports or commits.
  virtual std::shared_ptr<Attachment> attach(SourceOptions options) = 0;

  /// Whether `adopt` can take a source from `other`: both have the same name, device and input.
  virtual bool can_adopt_from(const Pipeline& other) const = 0;
  /// Takes over a running source between two of its items, from this pipeline or from such another,
  /// which must outlive the call. The source notices nothing, and its stages keep what they can.
  /// It is for the thread that adds and removes pipelines. If it throws, because a stage refuses
  /// the source, that is fit only to be detached.
  ///
  /// False if the items in flight take longer than `patience`. The source then stays where it is,
  /// and no more of its items are taken until a later call succeeds. Until they are through, such a
  /// call returns at once.
  virtual bool adopt(Attachment& source, const Setting& overrides,
                     std::chrono::milliseconds patience) = 0;

  /// Jobs in flight finish and no new one starts. Sources that block wait; the others' items are
  /// dropped with the reason `paused`.
  virtual void set_paused(bool paused) = 0;

  virtual PipelineStats stats() const = 0;
};

class KeepsHistory;
class SinkRunner;
/// A sink that is open and not yet installed. Letting go of it leaves nothing behind.
using OpenedSink = std::shared_ptr<SinkRunner>;

struct SinkChange {
  std::vector<std::string> remove;
  std::vector<SinkOptions> reroute;  ///< New `inputs` and `accept` for the sinks of these names.
  std::vector<OpenedSink> install;
  /// Pipelines whose sources are about to be adopted by their successors. Until the next change
  /// they keep their sinks as they were, so that what their stages end reaches those that saw it
  /// begin.
  std::vector<Pipeline*> spare;
};

/// Owns the threads: a dispatcher for each device, a delivery thread and a pool for host stages for
/// each pipeline, and one for each sink. One thread at a time adds and removes pipelines, and
/// drains; any may do the rest.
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
  /// The sinks that keep a history, by name. Each stays alive while it is held.
  std::map<std::string, std::shared_ptr<const KeepsHistory>> histories() const;
  MemoryStats memory_stats() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace penstock
