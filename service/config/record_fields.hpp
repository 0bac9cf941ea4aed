#pragma once

#include <span>
#include <vector>

#include "service/config/config.hpp"

// Works out what records can hold, from what the types declare.

namespace penstock {

/// The fields of a pipeline's stages, for one source.
class StageFields {
 public:
  /// A null `source` stands for any that may yet be added. Its overrides must have been checked.
  StageFields(const StageGraph& graph, const SourceConfig* source);

  /// `index` is a node's, or `StageGraph::kSource`.
  const Fields& of(int index) const;

 private:
  Fields source_;
  std::vector<Fields> nodes_;
};

/// The node's parameters with the overrides of `source`, which may be null.
Setting params_for(const StageGraph::Node& node, const SourceConfig* source);

/// What the runtime reports of a source, and what `sinks` announce.
Fields health_fields(std::span<const SinkConfig> sinks, const Registry& registry);

}  // namespace penstock
