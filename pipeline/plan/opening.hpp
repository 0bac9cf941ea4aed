#pragma once

#include "pipeline/plan/pipeline_plan.hpp"

namespace penstock {

/// Opens a pipeline's device stages on the device, which is the calling thread's, and settles the
/// graph by what they need there. Throws, with the name of the stage.
Limits open_stages(StageGraph& graph, const PipelineOptions& options, const DeviceParts& parts,
                   const RuntimeOptions& runtime);

}  // namespace penstock
