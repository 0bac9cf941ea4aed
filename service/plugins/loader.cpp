#include "service/plugins/loader.hpp"

#include <dlfcn.h>

#include <stdexcept>

#include "pipeline/api/log.hpp"
#include "pipeline/api/plugin.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

namespace fs = std::filesystem;

constexpr const char* kRebuild = "build it again against this Penstock's headers";

template <class Visit>
void for_each_kind(const Registry& registry, Visit visit) {
  visit("source", registry.sources(), &Registry::sources);
  visit("stage", registry.stages(), &Registry::stages);
  visit("sink", registry.sinks(), &Registry::sinks);
}

void check_version(const PluginVersion& theirs) {
  constexpr PluginVersion kOurs;
  if (theirs.interface != kOurs.interface) {
    throw std::runtime_error(concat("it was built for plugin interface ", theirs.interface,
                                    ", and this is ", kOurs.interface, "; ", kRebuild));
  }
  if (theirs != kOurs) {
    throw std::runtime_error(
        concat("its types have other sizes than ours; ", kRebuild, ", with libstdc++'s defaults"));
  }
}

}  // namespace

void PluginLoader::load(const fs::path& file) {
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
  if (!library) throw std::runtime_error(concat(dlerror(), "; ", kRebuild));
  if (!libraries_.insert(library).second) return;
  const auto* version = static_cast<const PluginVersion*>(dlsym(library, "penstock_version"));
  auto* add_types = reinterpret_cast<void (*)(Registry&)>(dlsym(library, "penstock_add_types"));
  if (!version || !add_types) {
    throw std::runtime_error("it has no PENSTOCK_PLUGIN; keep other libraries in another folder");
  }
  check_version(*version);

  Registry own;
  add_types(own);
  std::string names;
  for_each_kind(own, [&](const char* kind, const auto& types, auto of) {
    for (const auto& [name, type] : types) {
      if ((builtin_.*of)().contains(name)) {
        throw std::runtime_error(concat("its ", kind, " type ", in_quotes(name),
                                        " has the name of a built-in one; give it another"));
      }
      types_.add(type);
      names += concat(names.empty() ? "" : ", ", kind, ' ', name);
    }
  });
  loaded_.push_back({file, true, names});
}

void PluginLoader::load_folder(const fs::path& folder) {
  std::error_code failure;
  std::set<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(folder, failure)) {
    const bool is_hidden = file.filename().native().starts_with('.');
    if (file.extension() == ".so" && !is_hidden) files.insert(file);
  }
  if (failure) throw std::runtime_error(concat(folder.native(), ": ", failure.message()));
  for (const fs::path& file : files) {
    try {
      load(file);
    } catch (const std::exception& error) {
      throw std::runtime_error(concat("plugin ", file.native(), ": ", error.what()));
    }
  }
}

std::vector<Problem> PluginLoader::load_for(const ConfigFile& file) {
  std::vector<Problem> problems = file.problems;
  const std::string key = "service.plugin_dirs";
  std::erase_if(problems, [&](const Problem& each) { return !each.key.starts_with(key); });
  const Setting& given = file.tables["service"]["plugin_dirs"];
  if (!problems.empty()) return problems;
  for (const Setting& folder : given.is<Setting::List>() ? given.list() : Setting::List{given}) {
    try {
      if (text_or_empty(folder).empty()) continue;
      load_folder(file.place.parent_path() / folder.text());
    } catch (const std::exception& error) {
      problems.push_back({folder.line, key, error.what()});
    }
  }
  return problems;
}

}  // namespace penstock
