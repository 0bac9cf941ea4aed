#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "pipeline/api/record.hpp"
#include "pipeline/api/setting.hpp"
#include "pipeline/device/device.hpp"
#include "pipeline/plan/job_trace.hpp"

namespace penstock {

inline constexpr std::uint32_t kMaxLanes = 32;
inline constexpr std::uint32_t kMaxBatch = 1024;
inline constexpr std::uint32_t kMaxBlock = 1U << 20;
inline constexpr std::uint32_t kMaxRingSlots = 1U << 16;

enum class Overflow : std::uint8_t { block, drop_oldest, drop_newest };

struct SourceOptions {
  SourceInfo info;               ///< The runtime sets `pipeline` and `instance`.
  std::uint32_t ring_slots = 0;  ///< 0: 4 for video, 64 for samples.
  /// If not set: `drop_oldest` once the source says that it is live, else `block`.
  std::optional<Overflow> overflow;
  /// By stage name, this source's own checked parameters.
  Setting overrides;
};

struct PipelineOptions {
  std::string name;
  Priority priority = Priority::normal;
  std::uint32_t lanes = 0;      ///< 0: chosen for the device and the kind of source.
  std::uint32_t max_batch = 0;  ///< Likewise.
  /// Off, jobs carry no timestamps and nothing is known of gaps or stage times. It is there to
  /// measure what they cost.
  bool timing = true;
  /// Gets every job's timeline, on the pipeline's delivery thread. It must not block.
  std::function<void(const JobTrace&)> on_job;
};

struct SinkOptions {
  std::string name;
  /// Pipeline and stage; the stage may be `kHealthStage`.
  std::set<std::pair<std::string, std::string>> inputs;
  /// Optional: which of those records it wants. Called on every pipeline's delivery thread.
  std::function<bool(const Record&)> accept;
  /// Half full, the queue holds back sources that block. Full, it drops the others' records, once
  /// those have had their half.
  std::size_t queue_bytes = std::size_t{16} << 20;
  /// How long a failing sink keeps its records, and so holds sources back, before it drops them.
  /// One that throws `SinkWaits` has this long only once it has been removed.
  std::chrono::milliseconds patience{3000};
  /// A watcher looks on: it reads health and every stage of every pipeline, whatever `inputs` says,
  /// holds no source back, and is in no statistics. Its name may be that of a sink.
  bool is_watcher = false;
};

struct RuntimeOptions {
  std::size_t pinned_budget_bytes = std::size_t{8192} << 20;
  /// For each GPU. 0: four fifths of what it has.
  std::size_t device_budget_bytes = 0;
  std::string state_dir;  ///< For sinks and stages.
  /// Called once, on a dispatcher's thread, if a device fails. Nothing more is processed on it.
  std::function<void(const std::string& fault)> on_fault;
  /// Any thread may ask. Once it is true, a pipeline that is slow to make is given up.
  std::function<bool()> is_stopping;
  /// For tests: a `Submitter`'s own thread launches at any rate, and on any device.
  bool always_submits_apart = false;
};

}  // namespace penstock
