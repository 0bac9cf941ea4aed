#pragma once

#include <string>
#include <vector>

#include "tests/bench/harness/load.hpp"
#include "tests/bench/small_jobs/kernels.hpp"

namespace penstock::bench {

/// An item goes up, through some stages of kernels, and one as large as the last output comes down.
struct Workload {
  std::string name;
  int side;
  std::vector<std::vector<Op>> stages;

  std::size_t output_bytes() const { return sizeof(float) * side * side; }
  std::size_t input_bytes() const { return output_bytes() * (stages[0][0] == Op::gemm ? 2 : 1); }
  void launch_stage(std::size_t stage, const JobEntry* entries, const std::uint32_t* count,
                    std::uint32_t max_items, CUstream_st* stream) const;
};

/// 16 KiB each way, and 14 small kernels in three stages.
Workload chain_workload();
std::vector<Workload> all_workloads();

/// Uneven: one job in eight, at random, does each kernel's work 16 times.
enum class Lengths : std::uint8_t { equal, uneven };

inline constexpr std::uint32_t kBatchedSources = 256;
inline constexpr std::size_t kBatchedInputs = std::size_t{64} * kBatchedSources;

/// A workload with its inputs and their right answers.
class Jobs {
 public:
  Jobs(const Context& context, Workload workload, Lengths lengths, std::size_t inputs);
  Jobs(const Jobs&) = delete;
  Jobs& operator=(const Jobs&) = delete;

  const Workload& workload() const { return workload_; }
  const Inputs& inputs() const { return *inputs_; }

  /// Compares one element, another for each `turn`: a host core cannot read all that comes down.
  bool is_right(std::size_t input, const float* output, std::uint64_t turn) const;

  /// Its registry has the workload as stages, and `load` is a pipeline of them.
  const Context& context() const { return context_; }
  LoadSpec load(std::uint32_t sources, PipelineOptions options) const;

 private:
  Workload workload_;
  Lengths lengths_;
  std::unique_ptr<Inputs> inputs_;
  std::vector<std::vector<float>> answers_;
  Context context_;
};

}  // namespace penstock::bench
