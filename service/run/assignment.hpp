#pragma once

#include <map>
#include <memory>
#include <string>

#include "pipeline/runtime/runtime.hpp"
#include "service/config/config.hpp"
#include "service/run/file_watch.hpp"
#include "service/run/shard.hpp"

namespace penstock {

/// All that an open source depends on: when any of it changes, the source restarts.
struct Recipe {
  SourceConfig config;
  const SourceType* type = nullptr;
  std::shared_ptr<Pipeline> pipeline;
  Digests files;

  bool operator==(const Recipe&) const = default;
};

/// What this process reads of one source of the configuration, which a glob makes many.
struct Assignment {
  Recipe recipe;
  /// By the name that each is attached as: its path, URI or `launch`.
  std::map<std::string, std::string> inputs;
  bool is_glob = false;
  std::string refusal;  ///< Why a glob gave no files. Its one input then fails with this.
};

/// By the source's name. What an assignment that stays the same object has open is left alone.
using Plan = std::map<std::string, std::shared_ptr<const Assignment>>;

/// Lists a glob's files, and keeps those that are `shard`'s. If that fails, and `before`, which may
/// be null, has files for the same source, those stay.
std::shared_ptr<const Assignment> assign(Recipe recipe, const Shard& shard,
                                         const Assignment* before);

}  // namespace penstock
