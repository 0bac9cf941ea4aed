#include "service/run/assignment.hpp"

#include "pipeline/api/shown_path.hpp"
#include "service/config/file_glob.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

void keep_own(Assignment& assignment, const Shard& shard) {
  std::erase_if(assignment.inputs, [&](const auto& input) {
    return !shard.owns(assignment.recipe.config.name, input.first);
  });
}

/// Throws if it is a glob that cannot be read.
void list_files(Assignment& assignment, const Shard& shard) {
  const SourceConfig& config = assignment.recipe.config;
  const auto glob = expand_glob(config.location);
  if (!glob) return;
  if (glob->files.empty())
    throw std::runtime_error("no file matches " + printable(shown_path(config.location)));
  for (const std::string& file : glob->files) {
    const std::string name = config.name + "/" + printable(file);
    if (assignment.inputs.emplace(name, glob->folder + "/" + file).second) continue;
    throw std::runtime_error("two files would both be called " + in_quotes(name));
  }
  keep_own(assignment, shard);
  if (!config.endless_by.empty() && assignment.inputs.size() > config.max_open) {
    throw std::runtime_error(concat("with ", config.endless_by,
                                    " no file ends, so max_open must be at least ",
                                    assignment.inputs.size()));
  }
  assignment.is_glob = true;
}

}  // namespace

std::shared_ptr<const Assignment> assign(Recipe recipe, const Shard& shard,
                                         const Assignment* before) {
  auto assignment = std::make_shared<Assignment>(Assignment{std::move(recipe)});
  const SourceConfig& config = assignment->recipe.config;
  try {
    list_files(*assignment, shard);
  } catch (const std::exception& error) {
    if (before && before->is_glob && before->recipe.config.params == config.params) {
      log(LogLevel::warn, "source ", in_quotes(config.name), " keeps its files: ", error.what());
      assignment->inputs = before->inputs;
      assignment->is_glob = true;
    } else {
      assignment->refusal = error.what();
    }
  }
  if (!assignment->is_glob) {
    const Setting& input = config.params[config.params["uri"].is_set() ? "uri" : "launch"];
    assignment->inputs = {{config.name, text_or_empty(input)}};
  }
  keep_own(*assignment, shard);
  return assignment;
}

}  // namespace penstock
