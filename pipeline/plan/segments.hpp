#pragma once

#include <string>

#include "pipeline/plan/stage_graph.hpp"

namespace penstock {

/// Puts a device stage, which is about to become the graph's next node, in the segment that runs
/// over the right rows. Throws `SettingError` if there can be none.
void place_in_segment(StageGraph& graph, StageGraph::Node& node);

/// An input's name as a message shows it.
std::string title_of(const StageGraph& graph, int input);

}  // namespace penstock
