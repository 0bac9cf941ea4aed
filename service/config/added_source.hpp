#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "service/config/config.hpp"

namespace penstock {

/// The stages of one of a configuration's pipelines, by its name.
using GraphOf = std::function<const StageGraph&(const std::string& pipeline)>;

/// Checks a source that came over HTTP as if it stood in the file of `config`, but lets it reach
/// nothing of this machine's: no file, no program, no variable, and no password for a host of its
/// choosing. `cameras` and a clash of names are left to the caller. Null if it adds to `problems`.
std::optional<SourceConfig> read_added_source(const std::string& name, const std::string& json,
                                              const Config& config, const Registry& registry,
                                              const GraphOf& graph_of,
                                              std::vector<Problem>& problems);

}  // namespace penstock
