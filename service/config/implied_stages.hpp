#pragma once

#include <span>
#include <vector>

#include "service/config/reading.hpp"

// A stage such as `infer` may read a video source through one that it implies. From here on that is
// a stage like any other, which a source may give values of its own.

namespace penstock {

/// Whether it would imply a stage, or fail to, if it read video.
bool would_read_video(const StageSpec& spec);

/// For a pipeline of video. `stages` and `specs` are in the same order, and stay so.
void add_implied_stages(Reading& reading, std::vector<StageConfig>& stages,
                        std::vector<StageSpec>& specs);

/// A source's overrides, with those of a gate given to the implied stage that has taken it over.
Setting with_gates_moved(Setting overrides, std::span<const StageConfig> stages);

}  // namespace penstock
