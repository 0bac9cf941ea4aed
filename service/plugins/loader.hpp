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
  /// `builtin` must outlive this object. No plugin may take the name of one of its types.
  explicit PluginLoader(const Registry& builtin) : builtin_(builtin), types_(builtin) {}

  /// Loads each `*.so` in it, by name. Throws for the first that is refused, with the cause.
  void load_folder(const std::filesystem::path& folder);
  /// Those of a configuration's `plugin_dirs`. Its other problems are left to `check_config`.
  std::vector<Problem> load_for(const ConfigFile& file);

  /// The built-in types and the plugins'.
  const Registry& types() const { return types_; }

  /// One for each library, with the types that it brought.
  const std::vector<Finding>& loaded() const { return loaded_; }

 private:
  void load(const std::filesystem::path& file);

  const Registry& builtin_;
  Registry types_;
  std::set<void*> libraries_;
  std::vector<Finding> loaded_;
};

}  // namespace penstock
