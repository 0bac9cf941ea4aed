#pragma once

#include "service/config/reading.hpp"

namespace penstock {

/// Refuses what the stages of `pipeline` would refuse when `source` opens, such as a band past half
/// its rate, if the source's parameters state its format. Its overrides must have been checked.
void check_rates(Reading& reading, const SourceDraft& source, const PipelineDraft& pipeline);

}  // namespace penstock
