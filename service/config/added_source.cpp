#include "service/config/added_source.hpp"

#include <cctype>

#include "service/config/check_fields.hpp"
#include "service/config/json_table.hpp"
#include "service/config/keys.hpp"
#include "service/config/named_files.hpp"
#include "service/config/reading.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

constexpr const char* kOnlyInFile = "can be set in the configuration file only";

std::string lower_case(std::string text) {
  for (char& letter : text)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

std::string check_network_uri(const std::string& uri) {
  static const std::vector<std::string> schemes{"rtsp",  "rtsps", "http", "https", "rtmp",
                                                "rtmps", "srt",   "rtp",  "udp"};
  const bool is_network = std::ranges::any_of(
      schemes, [&](const auto& scheme) { return lower_case(uri).starts_with(scheme + "://"); });
  if (is_network && printable(uri) == uri) return "";
  return "must be a network URI, with one of the schemes " + join(schemes, ", ");
}

/// Empty unless it is so plain that every parser of URIs finds the same one.
std::string host_of(const std::string& uri) {
  const std::size_t start = uri.find("://") + 3;
  const std::string authority = lower_case(uri.substr(start, uri.find('/', start) - start));
  const auto address = parse_address(authority);
  const std::string host = address ? address->host : authority;
  const bool is_plain =
      host.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_") == std::string::npos;
  return is_plain ? host : "";
}

/// A wildcard spans no dot, and `10.0.5.*` is for addresses: somebody owns `10.0.5.com`.
bool host_matches(const std::string& pattern, const std::string& host) {
  const auto last_label = [](const std::string& name) { return name.substr(name.rfind('.') + 1); };
  const bool is_address = host.find_first_not_of("0123456789.") == std::string::npos;
  return !host.empty() && glob_matches(lower_case(pattern), host) &&
         std::ranges::count(pattern, '.') == std::ranges::count(host, '.') &&
         (is_address || !has_wildcard(last_label(pattern)));
}

/// `own` is the source's table, and `merged`, which has been checked, has its template's keys too.
void guard_login(Reading& reading, const SourceType& type, const Setting& own,
                 const Setting& merged, const std::string& key) {
  const std::string input = key_of(ParamRole::input, type.params);
  if (!own[input].is_set()) return;
  const std::string host = host_of(own[input].text());
  const Setting& trusted = merged["trusted_hosts"];
  const auto matches = [&](const Setting& pattern) { return host_matches(pattern.text(), host); };
  if (trusted.is<std::string>() ? matches(trusted) : std::ranges::any_of(trusted.list(), matches)) {
    return;
  }
  for (const Param& param : type.params) {
    const bool proves_identity =
        param.is_secret || (param.type == ParamType::path && param.role != ParamRole::authorities);
    if (!proves_identity || !merged[param.name].is_set() || own[param.name].is_set()) continue;
    reading.refuse(own, concat(key, '.', input),
                   concat("would get the template's ", param.name,
                          ", and its host is not among the template's trusted_hosts"));
  }
}

void guard_input(Reading& reading, const SourceType& type, const Setting& own,
                 const Setting& merged, const std::string& key) {
  constexpr const char* kOwnOnly = "is for the configuration file's own sources only";
  const std::string input = key_of(ParamRole::input, type.params);
  const auto description = std::ranges::find_if(type.params, [&](const Param& param) {
    return param.role == ParamRole::description && merged[param.name].is_set();
  });
  if (description != type.params.end()) {
    reading.refuse(own, concat(key, '.', description->name), kOwnOnly);
  } else if (input.empty()) {
    reading.refuse(own, key + ".type", concat("declares no input, so it ", kOwnOnly));
  } else if (const std::string complaint = check_network_uri(text_or_empty(merged[input]));
             !complaint.empty()) {
    reading.refuse(own, concat(key, '.', input), complaint);
  }
  if (own["trusted_hosts"].is_set()) reading.refuse(own, key + ".trusted_hosts", kOnlyInFile);
  for (const Param& param : type.params) {
    if (param.type != ParamType::location || param.name == input) continue;
    if (own[param.name].is_set()) reading.refuse(own, concat(key, '.', param.name), kOnlyInFile);
  }
  for (const NamedFile& file : named_files(type.params, own)) {
    reading.refuse(own, concat(key, '.', file.key), concat("names a file, so it ", kOnlyInFile));
  }
}

}  // namespace

// A path is refused before the `make` that might open it.
std::optional<SourceConfig> read_added_source(const std::string& name, const std::string& json,
                                              const Config& config, const Registry& registry,
                                              const GraphOf& graph_of,
                                              std::vector<Problem>& problems) {
  const std::string key = "sources." + name;
  const auto has_failed = [&, before = problems.size()] { return problems.size() > before; };
  Reading reading(registry, config.folder, problems);
  const Setting own = read_json_table(json, key, problems);
  reading.check_name_of(own, key, name);
  if (!has_failed() && printable(name) != name) {
    reading.refuse(own, key, "a name must be UTF-8, with no control character");
  }
  if (has_failed()) return std::nullopt;

  const Setting merged = Templates(config.templates).apply(reading, own, key);
  const auto type = registry.sources().find(text_or_empty(merged["type"]));
  if (type != registry.sources().end()) guard_input(reading, type->second, own, merged, key);
  if (has_failed()) return std::nullopt;

  Setting pipelines{Setting::Table{}};
  for (const PipelineConfig& pipeline : config.pipelines) pipelines.set(pipeline.name, true);
  SourceConfig source = read_source(reading, name, merged, pipelines).config;
  if (has_failed()) return std::nullopt;

  guard_login(reading, type->second, own, merged, key);
  const auto pipeline = std::ranges::find(config.pipelines, source.pipeline, &PipelineConfig::name);
  if (type->second.gives != pipeline->takes) {
    reading.refuse(own, key,
                   concat("gives ", name_of(type->second.gives), ", but the pipeline ",
                          in_quotes(pipeline->name), " takes ", name_of(pipeline->takes)));
  }
  for (const NamedFile& file : named_files(own["stages"], *pipeline, registry)) {
    reading.refuse(own, concat(key, '.', file.key), concat("names a file, so it ", kOnlyInFile));
  }
  if (has_failed()) return std::nullopt;

  const StageGraph& graph = graph_of(pipeline->name);
  source.overrides = read_overrides(reading, source.overrides, key + ".stages", *pipeline, &graph);
  if (!has_failed()) check_own_stage_fields(reading, graph, source, own);
  return has_failed() ? std::nullopt : std::optional(std::move(source));
}

}  // namespace penstock
