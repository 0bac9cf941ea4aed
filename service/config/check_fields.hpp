#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "service/config/reading.hpp"
#include "service/config/record_fields.hpp"

// The last step of `load_config`: it refuses the rules, conditions and field paths that no record
// can satisfy. What suits one of the sources that it applies to is accepted.

namespace penstock {

/// The records that one pipeline can give. It points into the drafts that it was made from.
struct PipelineFields {
  struct OfSource {
    const SourceConfig* source = nullptr;  ///< Null for any source.
    std::shared_ptr<const StageFields> stages;
  };

  const PipelineDraft* draft = nullptr;
  /// Of any source. Null if the stages have problems, and `sources` is then empty.
  std::shared_ptr<const StageFields> of_any;
  /// Disabled ones too, and one entry for any source unless all are known.
  std::vector<OfSource> sources;
};

/// With `takes_added`, more sources may come over HTTP.
std::vector<PipelineFields> pipeline_fields(Reading& reading,
                                            std::span<const PipelineDraft> pipelines,
                                            std::span<const SourceDraft> sources, bool takes_added);

/// `written` is the file's `sources`, without the templates' keys.
void check_stage_fields(Reading& reading, const Templates& templates,
                        std::span<const PipelineFields> pipelines, const Setting& written,
                        bool takes_added);

/// For a source that came over HTTP: only what its own table `written` has under `stages`.
void check_own_stage_fields(Reading& reading, const StageGraph& graph, const SourceConfig& source,
                            const Setting& written);

void check_sink_fields(Reading& reading, std::span<const PipelineFields> pipelines,
                       std::span<const SinkConfig> sinks);

}  // namespace penstock
