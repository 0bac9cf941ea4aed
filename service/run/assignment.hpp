#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "pipeline/runtime/runtime.hpp"
#include "service/config/config.hpp"
#include "service/files/progress_store.hpp"
#include "service/run/file_watch.hpp"
#include "service/run/shard.hpp"

namespace penstock {

/// All that an open source depends on.
struct Recipe {
  /// Whether a source that runs by `before` can go on by this, with no restart.
  bool can_follow(const Recipe& before) const;
  std::size_t max_open() const {
    return config.max_open > 0 ? config.max_open : pipeline->files_at_once();
  }

  SourceConfig config;
  const SourceType* type = nullptr;
  std::shared_ptr<Pipeline> pipeline;
  Setting tuning;  ///< From `tuning_of`.
  Digests files;
  std::shared_ptr<ProgressStore> store;  ///< Null without `resume`.

  bool operator==(const Recipe&) const = default;
};

/// One file or stream, as it was when it was listed.
struct SourceInput {
  enum class Standing : std::uint8_t {
    due,
    settling,  ///< Under `watch`: its writer may not be done.
    done,      ///< By the store.
  };

  std::string location;  ///< Its path, URI or `launch`.
  /// Null unless it is a regular file that is read once.
  std::optional<FileStamp> stamp;
  Standing standing = Standing::due;
  std::int64_t quiet_since_ns = 0;  ///< While it is settling, by `steady_ns`.
};

/// What this process reads of one source of the configuration, which a glob makes many.
struct Assignment {
  Recipe recipe;
  std::map<std::string, SourceInput> inputs;  ///< By the name that each is attached as.
  bool is_glob = false;
  bool is_relisted = false;  ///< By `watch`, which is no reason to try a failed file again.
  std::string refusal;       ///< Why a glob gave no files. Its one input then fails with this.
  std::set<std::string> warnings;  ///< Of the listing. `watch` logs only those that are new.
};

/// By the source's name. What an assignment that stays the same object has open is left alone.
using Plan = std::map<std::string, std::shared_ptr<const Assignment>>;

/// Lists a glob's files, and keeps those that are `shard`'s. Where that fails, and `before`, which
/// may be null, has files for the same source, those stay.
std::shared_ptr<const Assignment> assign(Recipe recipe, const Shard& shard,
                                         const Assignment* before);

/// The same again, for a source that has `watch`.
std::shared_ptr<const Assignment> relist(const Assignment& before, const Shard& shard);

/// A copy with one input and no pipeline, for a thread that may outlast both.
Assignment only_input(const Assignment& all, const std::string& name);

}  // namespace penstock
