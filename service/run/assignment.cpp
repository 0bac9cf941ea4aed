#include "service/run/assignment.hpp"

#include <algorithm>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/shown_path.hpp"
#include "service/config/file_glob.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

using Standing = SourceInput::Standing;

void keep_own(Assignment& assignment, const Shard& shard) {
  std::erase_if(assignment.inputs, [&](const auto& input) {
    return !shard.owns(assignment.recipe.config.name, input.first);
  });
}

/// The files that were known in such a folder stay, or they would be read again when it is back.
void pass_over(Assignment& assignment, const UnreadableFolder& folder, const Assignment* before) {
  assignment.warnings.insert(concat("leaves out the folder ", printable(shown_path(folder.path)),
                                    ", which cannot be read: ", folder.cause));
  if (!before) return;
  for (const auto& input : before->inputs) {
    if (input.second.location.starts_with(folder.path + '/')) assignment.inputs.insert(input);
  }
}

/// Throws if it is a glob that cannot be read. `before` is null unless it is of the same glob.
void list_files(Assignment& assignment, const Shard& shard, const Assignment* before) {
  const SourceConfig& config = assignment.recipe.config;
  const auto glob = expand_glob(config.location);
  if (!glob) return;
  for (const std::string& file : glob->files) {
    const auto& other_half = assignment.recipe.type->other_half;
    if (other_half && std::ranges::binary_search(glob->files, other_half(file))) continue;
    const std::string name = config.name + "/" + printable(file);
    if (assignment.inputs.emplace(name, SourceInput{glob->folder + "/" + file}).second) continue;
    throw std::runtime_error("two files would both be called " + in_quotes(name));
  }
  for (const UnreadableFolder& folder : glob->unreadable) {
    pass_over(assignment, folder, before);
    // Only `**` goes where it was not sent. Any other folder fails as a file would.
    if (config.location.find("**") != std::string::npos || before) continue;
    const std::string name =
        folder.path.substr(std::min(glob->folder.size() + 1, folder.path.size()));
    assignment.inputs.emplace(config.name + "/" + printable(name), SourceInput{folder.path});
  }
  if (assignment.inputs.empty()) {
    const std::string lack = "no file matches " + printable(shown_path(config.location));
    if (!config.watch) throw std::runtime_error(lack);
    if (!assignment.is_relisted) {
      log(LogLevel::info, "source ", in_quotes(config.name), ": ", lack, " yet");
    }
  }
  keep_own(assignment, shard);
  if (!config.endless_by.empty() && assignment.inputs.size() > assignment.recipe.max_open()) {
    throw std::runtime_error(concat("with ", config.endless_by,
                                    " no file ends, so max_open must be at least ",
                                    assignment.inputs.size()));
  }
  assignment.is_glob = true;
}

bool is_done(const Recipe& recipe, const std::string& name, const SourceInput& input) try {
  if (!recipe.store) return false;
  const std::optional<FileEntry> entry = recipe.store->find({name, input.location});
  return entry && entry->is_done && entry->stamp == input.stamp;
} catch (const std::exception&) {
  return false;  // The file's reading meets the same error, and fails with it.
}

/// Stamps a file, and finds its standing. `last` is null if the last listing did not have it.
void look_at(const Assignment& assignment, const std::string& name, SourceInput& input,
             const SourceInput* last) {
  const SourceConfig& config = assignment.recipe.config;
  input = {input.location, file_stamp(input.location)};
  if (!input.stamp) return;
  const bool is_as_before = assignment.is_relisted && last && last->stamp == input.stamp;
  if (is_as_before && last->standing != Standing::settling) {
    input.standing = last->standing;
  } else if (is_done(assignment.recipe, name, input)) {
    input.standing = Standing::done;
  } else if (config.watch) {
    // A file that has just appeared is new whatever its file server's clock says.
    const std::int64_t now_ns = steady_ns();
    const std::int64_t known_age_ns = assignment.is_relisted ? 0 : age_ns(input.location);
    input.quiet_since_ns =
        is_as_before ? last->quiet_since_ns : now_ns - std::max<std::int64_t>(known_age_ns, 0);
    if (!has_settled(input.location, now_ns - input.quiet_since_ns, config.settle_ns)) {
      input.standing = Standing::settling;
    }
  }
}

void look_at_files(Assignment& assignment, const Assignment* before) {
  const SourceConfig& config = assignment.recipe.config;
  if (!config.names_files() || !config.endless_by.empty() || !assignment.refusal.empty()) return;
  std::size_t done = 0;
  for (auto& [name, input] : assignment.inputs) {
    const bool was_listed = before && before->inputs.contains(name);
    look_at(assignment, name, input, was_listed ? &before->inputs.at(name) : nullptr);
    if (input.standing == Standing::done && !was_listed) ++done;
  }
  if (done == 0) return;
  log(LogLevel::info, "source ", in_quotes(config.name), ": skipping ", counted(done, "file"),
      " that an earlier run finished");
}

std::shared_ptr<const Assignment> fill(Assignment blank, const Shard& shard,
                                       const Assignment* before) {
  auto assignment = std::make_shared<Assignment>(std::move(blank));
  const SourceConfig& config = assignment->recipe.config;
  const bool was_same_glob =
      before && before->is_glob && before->recipe.config.params == config.params;
  try {
    list_files(*assignment, shard, was_same_glob ? before : nullptr);
  } catch (const std::exception& error) {
    if (was_same_glob) {
      assignment->warnings.insert(concat("keeps its files: ", error.what()));
      assignment->inputs = before->inputs;
      assignment->is_glob = true;
    } else {
      assignment->refusal = error.what();
    }
  }
  for (const std::string& warning : assignment->warnings) {
    if (assignment->is_relisted && before && before->warnings.contains(warning)) continue;
    log(LogLevel::warn, "source ", in_quotes(config.name), ' ', warning);
  }
  if (!assignment->is_glob) {
    const std::string& input = config.location.empty() ? config.description : config.location;
    assignment->inputs = {{config.name, {input}}};
  }
  keep_own(*assignment, shard);
  look_at_files(*assignment, before);
  return assignment;
}

}  // namespace

bool Recipe::can_follow(const Recipe& before) const {
  Recipe same = before;
  same.config.overrides = config.overrides;
  same.tuning = tuning;
  same.pipeline = pipeline;
  return same == *this && pipeline->can_adopt_from(*before.pipeline);
}

std::shared_ptr<const Assignment> assign(Recipe recipe, const Shard& shard,
                                         const Assignment* before) {
  return fill({.recipe = std::move(recipe)}, shard, before);
}

Assignment only_input(const Assignment& all, const std::string& name) {
  Assignment own{.recipe = all.recipe,
                 .inputs = {{name, all.inputs.at(name)}},
                 .is_glob = all.is_glob,
                 .refusal = all.refusal};
  own.recipe.pipeline.reset();
  return own;
}

std::shared_ptr<const Assignment> relist(const Assignment& before, const Shard& shard) {
  return fill({.recipe = before.recipe, .is_relisted = true}, shard, &before);
}

}  // namespace penstock
