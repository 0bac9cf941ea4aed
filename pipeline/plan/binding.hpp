#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "pipeline/api/stage.hpp"
#include "pipeline/memory/arena.hpp"

namespace penstock {

struct PipelinePlan;

/// What one stage keeps on the host for one source.
struct StageLocal {
  /// Null, unless `local` has been kept from a pipeline that is gone. It may point into its maker.
  std::shared_ptr<const Stage> maker;
  std::unique_ptr<SourceLocal> local;
};

/// What the device stages keep for one source in one format. The source's thread makes it, its
/// items share it, and its memory returns to the arena after the last of them. A new format or a
/// restart makes a new one, so old and new items need no order between them. A reload replaces its
/// `stages` while none of its items is in a job.
struct Binding {
  struct PerStage : StageLocal {
    std::vector<Block> constants;
    Block state;
    Geometry input;
    std::optional<std::int64_t> at_least_every_ns;
    std::int64_t last_forced_ns = 0;  ///< Dispatcher: the `pts` at which that last ran out.
    DataWriter last_records;          ///< Delivery: what a skipped item repeats.
  };

  /// Throws `SourceError` if the format is past a limit, or a stage refuses it.
  Binding(const PipelinePlan& plan, const SourceInfo& source, const Format& item_format);

  const Format format;
  std::uint32_t rows = 1;
  std::vector<PerStage> stages;

  // The dispatcher's.
  alignas(64) bool started = false;
  std::uint64_t fresh_stages = 0;  ///< A bit for each whose next item is as if the first.
  std::uint64_t next_position = 0;
  std::uint64_t last_job = 0;
  std::uint32_t last_lane = 0;
};

}  // namespace penstock
