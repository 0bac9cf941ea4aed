#include "service/config/named_files.hpp"

#include <sys/stat.h>

#include <algorithm>

namespace penstock {
namespace {

void collect(const Param& param, const Setting& value, const std::string& key,
             std::vector<NamedFile>& files);

void collect_members(std::span<const Param> params, const Setting& table, const std::string& prefix,
                     std::vector<NamedFile>& files) {
  for (const Param& param : params) collect(param, table[param.name], prefix + param.name, files);
}

void collect(const Param& param, const Setting& value, const std::string& key,
             std::vector<NamedFile>& files) {
  if ((param.type == ParamType::path || param.takes_file) && value.is<std::string>()) {
    const bool is_credential =
        param.role == ParamRole::credential || param.role == ParamRole::authorities;
    const bool is_watched = is_credential || param.role == ParamRole::program;
    files.push_back({key, value.text(), is_credential, is_watched});
    if (!param.companions) return;
    for (const std::string& path : param.companions(value.text())) {
      files.push_back({key, path, is_credential, is_watched});
    }
  } else if (param.type == ParamType::table) {
    collect_members(param.members, value, key + ".", files);
  } else if (param.type == ParamType::map && value.is<Setting::Table>()) {
    for (const auto& member : value.table()) collect(param.members[0], member.second, key, files);
  } else if (param.type == ParamType::list && value.is<Setting::List>()) {
    for (const Setting& element : value.list()) collect(param.members[0], element, key, files);
  } else if (param.type == ParamType::list) {
    collect(param.members[0], value, key, files);
  }
}

}  // namespace

std::vector<NamedFile> named_files(std::span<const Param> params, const Setting& values) {
  std::vector<NamedFile> files;
  collect_members(params, values, "", files);
  return files;
}

std::vector<NamedFile> named_files(const Setting& overrides, const PipelineConfig& pipeline,
                                   const Registry& registry) {
  std::vector<NamedFile> files;
  for (const StageConfig& stage : pipeline.stages) {
    collect_members(registry.stages().at(stage.type).params, overrides[stage.name],
                    "stages." + stage.name + ".", files);
  }
  return files;
}

std::vector<std::string> watched_paths(const Config& config, const Registry& registry) {
  std::vector<std::string> paths;
  if (!config.service.token_file.empty()) paths.push_back(config.service.token_file);
  const auto add = [&](const std::vector<NamedFile>& files) {
    for (const NamedFile& file : files) {
      if (file.is_watched) paths.push_back(file.path);
    }
  };
  for (const SourceConfig& source : config.sources) {
    add(named_files(registry.sources().at(source.type).params, source.params));
    const auto pipeline =
        std::ranges::find(config.pipelines, source.pipeline, &PipelineConfig::name);
    add(named_files(source.overrides, *pipeline, registry));
  }
  for (const PipelineConfig& pipeline : config.pipelines) {
    for (const StageConfig& stage : pipeline.stages) {
      add(named_files(registry.stages().at(stage.type).params, stage.params));
    }
  }
  for (const SinkConfig& sink : config.sinks) {
    add(named_files(registry.sinks().at(sink.type).params, sink.params));
  }
  return paths;
}

std::string stamp_of(const std::string& path) {
  struct stat file = {};
  if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return "";
  return concat(file.st_dev, ' ', file.st_ino, ' ', file.st_size, ' ', file.st_ctim.tv_sec, '.',
                file.st_ctim.tv_nsec);
}

}  // namespace penstock
