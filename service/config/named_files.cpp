#include "service/config/named_files.hpp"

#include <sys/stat.h>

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
    files.push_back({key, value.text()});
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

std::string stamp_of(const std::string& path) {
  struct stat file = {};
  if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return "";
  return concat(file.st_dev, ' ', file.st_ino, ' ', file.st_size, ' ', file.st_ctim.tv_sec, '.',
                file.st_ctim.tv_nsec);
}

}  // namespace penstock
