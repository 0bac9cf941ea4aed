#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "pipeline/runtime/sink_runner.hpp"
#include "pipeline/runtime/source_port.hpp"

namespace penstock {

/// Sorts one pipeline's records by the sinks that want them, and passes them on in batches. The
/// delivery thread's.
class Router {
 public:
  static constexpr int kHealth = -1;

  explicit Router(const Core& core);

  bool is_read(int stage) const { return !readers_[stage + 1].empty(); }
  bool wants_frames() const { return wants_frames_; }

  /// `format` is null unless the item still has its frame.
  void add(SourcePort& source, int stage, const Item& item, const FrameFormat* format, Value data);

  /// Keeps a retiring source alive until the sinks are done with its records.
  void keep(const std::shared_ptr<SourcePort>& source);

  void flush();

 private:
  struct Route {
    SinkRunner* sink;
    RecordBatch staged;
  };

  const Core& core_;
  std::vector<Route> routes_;
  std::vector<std::vector<Route*>> readers_;  ///< Of health, then of each stage.
  bool wants_frames_ = false;
};

}  // namespace penstock
