#pragma once

#include "service/config/config.hpp"

// A stage's `per_source` parameters change no shape, so they reach a pipeline through its sources,
// and changing them needs no new pipeline.

namespace penstock {

/// Whether two pipelines differ in such parameters at most.
bool are_built_alike(const PipelineConfig& a, const PipelineConfig& b, const Registry& registry);

/// By stage name, every such parameter as it holds for a source with these overrides. Those that
/// are not set are listed too, since the pipeline may have been built when they were.
Setting tuning_of(const PipelineConfig& pipeline, const Setting& overrides,
                  const Registry& registry);

}  // namespace penstock
