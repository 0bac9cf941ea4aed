#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "pipeline/api/stage.hpp"
#include "pipeline/memory/arena.hpp"

namespace penstock {

struct Core;

/// What the device stages keep for one source in one format. The source's thread makes it, its
/// items share it, and its memory returns to the arena after the last of them. A new format or a
/// restart makes a new one, so old and new items need no order between them.
struct Binding {
  /// Throws `SourceError` if a stage refuses the format.
  Binding(const Core& core, const SourceInfo& source, const Format& item_format);

  struct PerStage {
    std::unique_ptr<SourceLocal> local;
    std::byte* state = nullptr;
    std::optional<std::int64_t> at_least_every_ns;
    std::int64_t last_forced_ns = 0;  ///< Dispatcher: the `pts` at which that last ran out.
    DataWriter last_records;          ///< Delivery: what a skipped item repeats.
  };

  Format format;
  std::uint32_t rows = 1;
  std::vector<Block> memory;
  std::vector<PerStage> stages;

  // The dispatcher's.
  alignas(64) bool started = false;
  std::uint64_t next_position = 0;
  std::uint64_t last_job = 0;
  std::uint32_t last_lane = 0;
};

}  // namespace penstock
