#include <filesystem>
#include <tuple>

#include "service/config/check_fields.hpp"
#include "service/config/check_rates.hpp"
#include "service/config/config_file.hpp"
#include "service/config/keys.hpp"
#include "service/config/named_files.hpp"
#include "service/config/reading.hpp"
#include "service/config/toml_file.hpp"

namespace penstock {
namespace {

std::optional<std::uint32_t> count_if_set(const Setting& value) {
  return value.is_set() ? std::optional<std::uint32_t>(count_or_zero(value)) : std::nullopt;
}

Param section(std::string name, std::size_t most) {
  return Param::map(std::move(name), "", Param::any("", "")).check([most](const Setting& tables) {
    const std::size_t count = tables.table().size();
    return count > most ? concat("must have at most ", most, " keys, not ", count) : "";
  });
}

ServiceConfig read_service(Reading& reading, const Setting& given) {
  const Setting table = reading.checker.check(service_keys(), given, "service");
  if (table["token"].is_set() && table["token_file"].is_set()) {
    reading.refuse(table["token_file"], "service.token_file", "give token or token_file, not both");
  }
  std::vector<std::string> plugin_dirs;
  for (const Setting& folder : table["plugin_dirs"].list()) plugin_dirs.push_back(folder.text());
  return {.listen = table["listen"].text(),
          .device = table["device"].text(),
          .token = text_or_empty(table["token"]),
          .token_file = text_or_empty(table["token_file"]),
          .state_dir = text_or_empty(table["state_dir"]),
          .plugin_dirs = std::move(plugin_dirs),
          .shards = count_or_zero(table["shards"]),
          .pinned_memory_mb = count_or_zero(table["pinned_memory_mb"]),
          .device_memory_mb = count_or_zero(table["device_memory_mb"]),
          .decoder_sessions = count_if_set(table["decoder_sessions"]),
          .decoder_cores = count_if_set(table["decoder_cores"]),
          .log_level = choice_of<LogLevel>(service_keys(), table, "log_level"),
          .log_format = choice_of<LogFormat>(service_keys(), table, "log_format")};
}

Config read_config(Reading& reading, const Setting& given) {
  // With a token, sources can be added over HTTP.
  const bool takes_added =
      given["service"]["token"].is_set() || given["service"]["token_file"].is_set();
  Param own_sources = section("sources", kMaxKeys);
  own_sources.is_required = !takes_added;
  const std::vector<Param> sections{Param::any("service", ""), section("templates", kMaxKeys),
                                    own_sources, section("pipelines", kMaxPipelines).required(),
                                    section("sinks", kMaxSinks)};
  const Setting file = reading.checker.check(sections, given, "");
  Config config{.service = read_service(reading, file["service"]), .templates = file["templates"]};

  Templates templates(file["templates"]);
  std::vector<SourceDraft> sources = read_sources(reading, templates, file);
  templates.check_unused(reading);
  if (!file["pipelines"].is_set()) return config;

  std::vector<PipelineDraft> pipelines;
  for (const auto& [name, table] : file["pipelines"].table()) {
    pipelines.push_back(read_pipeline(reading, name, table, sources));
    config.pipelines.push_back(pipelines.back().config);
  }
  for (SourceDraft& draft : sources) {
    SourceConfig& source = draft.config;
    const std::string key = "sources." + source.name;
    const std::size_t first = reading.problems.size();
    for (const PipelineDraft& pipeline : pipelines) {
      if (pipeline.config.name != source.pipeline) continue;
      source.overrides =
          read_overrides(reading, source.overrides, key + ".stages", pipeline.config,
                         pipeline.graph ? &*pipeline.graph : nullptr, pipeline.stages_are_known);
      // An earlier problem may have cost it its parameters.
      if (source.enabled && reading.problems.empty()) check_rates(reading, draft, pipeline);
    }
    templates.take_blame(reading, first, key);
    config.source_names.insert(source.name);
    if (source.enabled) config.sources.push_back(source);
  }
  const std::vector<PipelineFields> fields =
      pipeline_fields(reading, pipelines, sources, takes_added);
  check_stage_fields(reading, templates, fields, file["sources"], takes_added);
  for (const auto& [name, table] : file["sinks"].table()) {
    config.sinks.push_back(read_sink(reading, name, table, pipelines, config.sources));
  }
  if (config.sinks.empty()) config.sinks.push_back(default_sink(reading, pipelines));
  check_sink_fields(reading, fields, config.sinks);
  return config;
}

/// Sorts, and leaves out repeats. The first `of_variables` are about values whose text is not
/// known, so nothing more is said of those.
void tidy(std::vector<Problem>& problems, std::size_t of_variables) {
  std::set<std::string> unknown_values;
  for (std::size_t i = 0; i < of_variables; ++i) unknown_values.insert(problems[i].key);
  std::set<std::tuple<std::uint32_t, std::string, std::string>> kept;
  for (std::size_t i = 0; i < problems.size(); ++i) {
    const auto& [line, key, message] = problems[i];
    if (i >= of_variables && unknown_values.contains(key)) continue;
    kept.emplace(line, key, message);
  }
  problems.clear();
  for (const auto& [line, key, message] : kept) problems.push_back({line, key, message});
}

void default_state_dir(ServiceConfig& service, const ConfigFile& file) {
  if (!service.state_dir.empty()) return;
  service.has_default_state_dir = true;
  service.state_dir = std::filesystem::path(file.place).replace_extension(".state");
}

bool is_descriptor(const std::string& path) {
  return path == "/dev/stdin" || path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/");
}

}  // namespace

ConfigFile::ConfigFile(const std::string& path)
    : place(
          std::filesystem::absolute(path.empty() || is_descriptor(path) ? "penstock.toml" : path)),
      stamp(stamp_of(path)),
      tables(read_toml_file(path, problems)) {}

std::optional<Config> check_config(const ConfigFile& file, const Registry& registry,
                                   std::vector<Problem>& problems) {
  problems = file.problems;
  if (!file.tables.is_set()) return std::nullopt;
  const std::string folder = file.place.parent_path();
  Reading reading(registry, folder, problems);
  Config config = read_config(reading, file.tables);
  config.folder = folder;
  config.stamp = file.stamp;
  tidy(problems, file.problems.size());
  if (!problems.empty()) return std::nullopt;
  default_state_dir(config.service, file);
  return config;
}

std::optional<ServiceConfig> check_service(const ConfigFile& file, const Registry& registry,
                                           std::vector<Problem>& problems) {
  problems = file.problems;
  if (!file.tables.is_set()) return std::nullopt;
  const std::string folder = file.place.parent_path();
  Reading reading(registry, folder, problems);
  ServiceConfig service = read_service(reading, file.tables["service"]);
  tidy(problems, file.problems.size());
  std::erase_if(problems, [](const Problem& problem) {
    return problem.key != "service" && problem.key != "service.listen" &&
           problem.key != "service.state_dir";
  });
  if (!problems.empty()) return std::nullopt;
  default_state_dir(service, file);
  return service;
}

std::optional<Config> load_config(const std::string& path, const Registry& registry,
                                  std::vector<Problem>& problems) {
  return check_config(ConfigFile(path), registry, problems);
}

std::string describe(const std::string& path, const Problem& problem) {
  const auto& [line, key, message] = problem;
  return concat(path, line > 0 ? concat(':', line) : "", ": ", key, key.empty() ? "" : ": ",
                message);
}

}  // namespace penstock
