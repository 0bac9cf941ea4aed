#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "service/monitor/trace_file.hpp"
#include "service/run/control.hpp"
#include "service/run/devices.hpp"
#include "service/run/supervisor.hpp"

namespace penstock {

/// The pipelines, sinks and sources that run. A change has two halves: `prepare` does all that can
/// fail beside what runs, and `commit` cannot fail. One thread at a time may call those that are
/// not const.
class Deployment {
 public:
  struct PipelinePart {
    /// As `config` has it now, for checking sources against.
    const StageGraph& graph() const { return retuned ? *retuned : pipeline->graph(); }

    PipelineConfig config;  ///< With the id of the device that it is on.
    Digests files;
    std::shared_ptr<Pipeline> pipeline;
    /// Null unless `per_source` parameters have changed since the pipeline was built. It never
    /// runs.
    std::shared_ptr<const StageGraph> retuned;
  };

  struct SinkPart {
    SinkConfig config;
    Digests files;
    OpenedSink opened;  ///< Null once it runs.
  };

  /// By name. Letting go of prepared parts, and a `sweep`, leave nothing of them.
  struct Parts {
    std::map<std::string, PipelinePart> pipelines;
    std::map<std::string, SinkPart> sinks;
  };

  /// `trace_path` may be empty.
  Deployment(const Registry& registry, RuntimeOptions options, std::string trace_path);

  /// Opens the sinks and builds the pipelines that differ from those running. Throws.
  Parts prepare(const Config& config, FileWatch& watch);
  /// Returns what it stopped, started and updated, in words.
  std::string commit(Parts parts, const Plan& plan);
  /// A change of sources only.
  void follow(const Plan& plan);
  /// Removes the pipelines that neither the parts nor a source nor an onlooker holds any more.
  void sweep();

  const Parts& parts() const { return parts_; }

  // Any thread.
  void inspect(const std::function<void(const Running&)>& look) const;
  Runtime& runtime() { return runtime_; }
  Supervisor& supervisor() { return supervisor_; }
  /// Null if there is none.
  TraceFile* trace() { return trace_.get(); }

 private:
  SinkPart prepare_sink(const SinkConfig& config, FileWatch& watch);
  PipelinePart prepare_pipeline(PipelineConfig config, const std::shared_ptr<Device>& device,
                                FileWatch& watch);

  const Registry& registry_;
  const std::string trace_path_;
  // Each of these uses those above it.
  Devices devices_;
  std::unique_ptr<TraceFile> trace_;
  Runtime runtime_;
  std::mutex unused_mutex_;
  std::vector<Pipeline*> unused_;
  mutable std::mutex parts_mutex_;  ///< Held to write `parts_`, and by `inspect` to read it.
  Parts parts_;
  Supervisor supervisor_;
};

}  // namespace penstock
