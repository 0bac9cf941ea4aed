#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>

#include "pipeline/api/stage.hpp"
#include "plugins/models/cudnn/library.hpp"
#include "plugins/models/cudnn/plan_file.hpp"
#include "plugins/models/lowering/trial.hpp"

namespace penstock::cudnn {

/// A lowered model on one GPU: its weights, and a plan for each convolution at each size of job.
/// All lanes and pipelines share it. It is used only by the thread that sets pipelines up, and must
/// outlive the graphs that it is captured in.
class CompiledModel {
 public:
  /// Where a network lies for some number of groups, in memory of its own.
  struct Room {
    Room(const LoweredModel& model, std::size_t groups, DeviceMemory& memory, bool has_input,
         bool has_cuts);

    std::shared_ptr<std::byte> scratch;
    std::shared_ptr<std::byte> input;
    std::vector<std::shared_ptr<std::byte>> cuts;  ///< They begin as zeros.
    std::shared_ptr<std::byte> rows;               ///< A `std::uint32_t`.
  };

  /// On the calling thread's GPU.
  CompiledModel(std::shared_ptr<const LoweredModel> lowered, std::shared_ptr<DeviceMemory> memory);

  const LoweredModel& lowered() const { return *lowered_; }

  /// Reads or chooses the plans for jobs of so many rows, and checks the network at each size
  /// against ONNX Runtime on the CPU. Throws `ModelError` with the cause, or what the memory
  /// throws.
  void prepare(
      std::span<const std::uint32_t> job_rows, const std::string& state_dir,
      const std::function<bool()>& is_stopping = [] { return false; });

  std::size_t workspace_bytes() const;
  /// In a room, or with the addresses of another input or other outputs put in later.
  lowering::Placing placing_in(const Room& room, std::size_t groups) const;
  /// One step, at a size that has been prepared. It may be captured.
  void enqueue(const lowering::Call& call, const Handle& handle, std::byte* workspace,
               CUstream_st* stream) const;

  /// Runs it on a trial's input, and waits.
  lowering::Trial::Ends run(std::span<const std::byte> input, const Room& room,
                            std::size_t groups) const;

 private:
  using Layers = std::map<std::string, kernels::ConvolveArgs>;

  /// False if there is no such plan, or cuDNN refuses it.
  bool load(const std::string& signature, const SavedPlans& saved, const PlanFile& file);

  std::shared_ptr<const LoweredModel> lowered_;
  std::shared_ptr<DeviceMemory> memory_;
  std::shared_ptr<std::byte> constants_;
  Handle handle_;
  std::map<std::string, Plans> plans_;  ///< By signature.
  std::set<std::size_t> prepared_;      ///< Numbers of groups.
};

}  // namespace penstock::cudnn
