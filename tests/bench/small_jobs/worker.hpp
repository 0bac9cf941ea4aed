#pragma once

#include <cstdint>
#include <memory>

#include "pipeline/device/doorbell.hpp"
#include "pipeline/device/handles_cuda.hpp"
#include "tests/bench/small_jobs/stages.hpp"

namespace penstock::bench {

/// How a baseline moves a job's bytes. Each gets whichever is faster for it.
enum class Transport : std::uint8_t {
  copy_engine,  ///< cudaMemcpyAsync each way, and an event to poll.
  kernels,      ///< Penstock's gather and write-back, and a flag to poll.
};

/// A stream with its own buffers and graph, and one job at a time: what all the baselines are built
/// from. One thread uses it at a time.
class alignas(64) Worker {
 public:
  Worker(const Jobs& jobs, Transport transport, Arena& pinned, Arena& memory);

  /// Stamps cost the copy engine's transport two more kernels, so its rate is taken without them.
  void begin_trial(bool stamps);
  void submit(std::uint64_t job, bool as_graph);
  bool is_busy() const { return is_busy_; }
  /// Follows `submit` for a baseline that polls.
  void signal();
  bool is_done() const;
  /// Checks the output.
  void finish();

  Stream& stream() { return *stream_; }

  // Of the current trial.
  std::uint64_t finished = 0;
  std::uint64_t wrong = 0;
  std::int64_t busy_ns = 0;

 private:
  static constexpr std::size_t kMaxStages = 3;

  struct Table {
    Copy result;
    std::array<JobEntry, kMaxStages> entries;
    std::uint32_t count = 1;
    std::uint32_t ticket = 0;
  };

  struct Pinned {
    Table table;
    Copy item;
    Completion completion;
  };

  void enqueue();

  const Jobs& jobs_;
  Transport transport_;
  Doorbell unused_;
  std::unique_ptr<Stream> stream_;
  OwnedEvent done_;
  Block pinned_block_;
  Pinned& pinned_;
  Block output_;
  Block table_;
  Block transfer_state_;
  std::vector<Block> buffers_;
  std::unique_ptr<Graph> graph_;
  bool stamps_ = false;
  bool is_busy_ = false;
  std::uint64_t job_ = 0;
};

}  // namespace penstock::bench
