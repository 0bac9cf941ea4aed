#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "pipeline/api/sink.hpp"

namespace penstock {

/// Stands for the runtime, for a sink that a test calls itself.
class FakeSinkHost final : public SinkHost {
 public:
  const std::string& name() const override { return sink_name; }
  const std::string& state_dir() const override { return folder; }
  void set_reachable(bool is) override { reachable = is; }
  void count_lost(std::uint64_t records) override { lost += records; }
  void count_failed(std::uint64_t records) override { lost += records; }
  void announce(const SourceInfo& /*source*/, Value /*data*/) override {}

  std::string sink_name = "out";
  std::string folder;
  std::atomic<bool> reachable = true;
  std::atomic<std::uint64_t> lost = 0;
};

}  // namespace penstock
