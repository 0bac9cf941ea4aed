#include "service/run/saved_sources.hpp"

#include <glib.h>
#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <system_error>

#include "pipeline/api/log.hpp"
#include "pipeline/api/small_file.hpp"

namespace penstock {
namespace {

using Json = nlohmann::json;

constexpr int kVersion = 1;

std::string path_in(const std::string& state_dir) {
  return state_dir + "/sources.json";
}

SavedSources parse(const std::string& text) {
  // Printing JSON recurses.
  const auto refuse_depth = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > 32) throw std::runtime_error("is damaged");
    return true;
  };
  Json file = Json::parse(text, refuse_depth, false);
  if (!file.is_object()) throw std::runtime_error("is damaged");
  const Json& version = file["version"];
  if (version.is_number_unsigned() && version > kVersion) {
    throw std::runtime_error(
        concat("has version ", version, ", and this release reads up to ", kVersion));
  }
  if (version != kVersion || !file["sources"].is_object()) throw std::runtime_error("is damaged");
  SavedSources sources;
  for (const auto& entry : file["sources"].items()) sources[entry.key()] = entry.value().dump();
  return sources;
}

void replace_file(const std::filesystem::path& path, const std::string& text) {
  std::filesystem::create_directories(path.parent_path());
  const auto flags = static_cast<GFileSetContentsFlags>(G_FILE_SET_CONTENTS_CONSISTENT |
                                                        G_FILE_SET_CONTENTS_DURABLE);
  g_autoptr(GError) error = nullptr;
  if (!g_file_set_contents_full(path.c_str(), text.data(), std::ssize(text), flags, 0600, &error)) {
    throw std::runtime_error(concat(path.string(), ": cannot be written: ", error->message));
  }
}

}  // namespace

bool has_saved_sources(const std::string& state_dir) {
  return access(path_in(state_dir).c_str(), F_OK) == 0;
}

SavedSources read_saved_sources(const std::string& state_dir) {
  const std::string path = path_in(state_dir);
  try {
    if (!std::filesystem::exists(path)) return {};
    return parse(read_small_file(path, kMaxSavedBytes));
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(concat(path, ": ", error.what(), "; it is left as it is"));
  }
}

void write_saved_sources(const std::string& state_dir, const SavedSources& sources) {
  Json tables = Json::object();
  for (const auto& [name, table] : sources) tables[name] = Json::parse(table);
  const std::string text =
      Json{{"version", kVersion}, {"sources", std::move(tables)}}.dump() + "\n";
  if (sources.size() > kMaxSavedSources || text.size() > kMaxSavedBytes) {
    throw std::length_error(concat("at most ", kMaxSavedSources, " sources can be added, of ",
                                   kMaxSavedBytes >> 20, " MiB in all"));
  }
  try {
    replace_file(path_in(state_dir), text);
  } catch (const std::system_error& error) {
    throw std::runtime_error(
        concat(path_in(state_dir), ": cannot be written: ", error.code().message()));
  }
}

}  // namespace penstock
