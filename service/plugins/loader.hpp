#pragma once

#include <filesystem>
#include <set>
#include <vector>

#include "pipeline/api/registry.hpp"
#include "service/config/config_file.hpp"

namespace penstock {

/// Users' shared libraries. None is ever unloaded, since types and their objects point into them.
class PluginLoader {
 public:
  /// Loads each `*.so` in it, by name. Throws for the first that is refused, with the cause.
  void load_folder(const std::filesystem::path& folder);
  /// Those of a configuration's `plugin_dirs`. Its other problems are left to `check_config`.
  std::vector<Problem> load_for(const ConfigFile& file);

  /// A plugin's type hides a built-in one of its name, so that no new release breaks a plugin by
  /// taking that name.
  Registry added_to(const Registry& builtin) const;

  /// One for each library, with the types that it brought.
  const std::vector<Finding>& loaded() const { return loaded_; }

 private:
  void load(const std::filesystem::path& file);

  Registry types_;
  std::set<void*> libraries_;
  std::vector<Finding> loaded_;
};

}  // namespace penstock
