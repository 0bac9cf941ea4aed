#pragma once

#include "pipeline/api/fields.hpp"

// What the records of the built-in stages can hold, for `StageType::fields`. A field that a stage
// writes and that is missing here makes `validate` refuse a configuration that would work.

namespace penstock {

Fields classify_fields(const FieldsContext& context);
Fields count_fields(const FieldsContext& context);
Fields detect_fields(const FieldsContext& context);
Fields embed_fields(const FieldsContext& context);
Fields image_stats_fields(const FieldsContext& context);
Fields motion_fields(const FieldsContext& context);
Fields signal_stats_fields(const FieldsContext& context);
Fields spectrum_fields(const FieldsContext& context);
Fields track_fields(const FieldsContext& context);
Fields trigger_fields(const FieldsContext& context);

}  // namespace penstock
