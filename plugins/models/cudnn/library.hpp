#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/network/network.hpp"

struct cudnnContext;  // NOLINT(readability-identifier-naming)

// All that is called of cuDNN, which is loaded at run time. Each acts on the calling thread's GPU,
// and throws `ModelError`.

namespace penstock::cudnn {

/// The cause and what to do; empty if it can be used. It leaves the driver alone. All else here is
/// only for when it can.
const std::string& why_unusable();

/// Such as `9.19.0`.
std::string version();

/// One thread at a time uses it. Work on two streams at once needs two.
using Handle = std::shared_ptr<cudnnContext>;

Handle make_handle(CUstream_st* stream);

/// The same for two convolutions that one plan serves.
std::string signature_of(const kernels::ConvolveArgs& args);

/// Ways to run one convolution with what is fused into it.
class Plans {
 public:
  /// With none built yet.
  Plans(const Handle& handle, const kernels::ConvolveArgs& args);
  /// With the one that `save` gave.
  Plans(const Handle& handle, const std::vector<std::uint8_t>& saved);

  /// Builds the next that cuDNN suggests, which may take a second to compile. False if none is
  /// left.
  bool build_next();
  std::size_t count() const { return built_.size(); }

  std::size_t workspace_bytes(std::size_t plan = 0) const;
  /// It may be captured.
  void enqueue(const Handle& handle, const kernels::ConvolveArgs& args, std::byte* workspace,
               std::size_t plan = 0) const;
  /// With its machine code. It holds for this kind of GPU and this version of cuDNN.
  std::vector<std::uint8_t> save(std::size_t plan);

 private:
  struct Graph;

  std::shared_ptr<Graph> graph_;
  std::vector<std::int64_t> built_;  ///< Their numbers among the suggested ones.
  std::int64_t next_ = 0;
};

}  // namespace penstock::cudnn
