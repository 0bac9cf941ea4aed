#pragma once

#include <condition_variable>
#include <cstdint>
#include <fstream>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "pipeline/plan/job_trace.hpp"
#include "pipeline/plan/stage_graph.hpp"

namespace penstock {

/// Writes jobs as Chrome's trace events, which Perfetto opens: a process for each pipeline and a
/// thread for each lane. The delivery threads only copy numbers; a thread of its own writes.
class TraceFile {
 public:
  /// Later jobs are left out. It bounds the file, and the memory should the disk fall behind.
  static constexpr std::size_t kMaxSlices = 1'000'000;

  /// Throws if the file cannot be made.
  explicit TraceFile(std::string path);
  ~TraceFile();

  /// Returns the pipeline's `on_job`, which must not outlive this object.
  std::function<void(const JobTrace&)> add_pipeline(const std::string& name,
                                                    const StageGraph& graph);

  /// Completes the file, and tells whether all of it was written. Later jobs are left out.
  bool finish();

 private:
  /// Names are JSON strings.
  struct Process {
    std::size_t id = 0;
    std::string name;
    std::vector<std::string> stages;
    std::vector<std::string> waits;
    std::uint32_t named_lanes = 0;  ///< The writing thread's.
  };

  struct Slice {
    Process* process = nullptr;
    Span span;
    std::uint64_t job = 0;
    std::uint32_t lane = 0;
    std::uint32_t items = 0;
    bool starts_steal = false;
  };

  void add_job(Process& process, const JobTrace& job);
  void write_until(const std::stop_token& stop);
  void write(const Slice& slice);
  std::ostream& start_event(const Process& process, std::uint32_t lane);

  std::string path_;
  std::int64_t start_ns_;
  std::list<Process> processes_;
  std::ofstream file_;
  const char* separator_ = "";

  std::mutex mutex_;
  std::vector<Slice> waiting_;
  std::size_t slices_ = 0;  ///< Those left out too.
  std::jthread thread_;
};

}  // namespace penstock
