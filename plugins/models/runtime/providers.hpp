#pragma once

#include <cstdint>
#include <string>

#include "kernels/twin.hpp"

struct OrtSessionOptions;

// ONNX Runtime's ways of running a model on a GPU.

namespace penstock {

/// TensorRT leaves to CUDA what it cannot run.
enum class GpuProvider : std::uint8_t { cuda, tensorrt };

const char* name_of(GpuProvider provider);

/// The cause and what to do; empty if it can be used. The first call loads the provider's
/// libraries. Any thread may call it.
const std::string& why_unusable(GpuProvider provider);

struct GpuTarget {
  GpuProvider provider = GpuProvider::cuda;
  int index = 0;
  CUstream_st* stream = nullptr;
  /// Where TensorRT keeps what it builds for one size of input. If empty, it builds each time.
  std::string engine_folder;
  bool in_halves = false;  ///< TensorRT may compute in f16.
  bool prefers_nhwc = false;
};

/// For `Model`.
void add_providers(OrtSessionOptions* options, const GpuTarget& target);

}  // namespace penstock
