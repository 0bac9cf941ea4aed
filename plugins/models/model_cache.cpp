#include "plugins/models/model_cache.hpp"

#include <sys/stat.h>

#include <cerrno>
#include <system_error>

#include "pipeline/api/log.hpp"
#include "pipeline/api/setting.hpp"

namespace penstock {

void check_is_file(const std::string& path) {
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) {
    const std::string reason = std::generic_category().message(errno);
    throw SettingError("model", concat(path, " cannot be read: ", reason));
  }
  if (!S_ISREG(file.st_mode)) throw SettingError("model", path + " is not a file");
}

std::shared_ptr<const FittedModel> ModelCache::open(const std::string& path, int threads,
                                                    const Shape& input) {
  check_is_file(path);
  std::string key = concat(path, ' ', threads, ' ', describe(input), ' ', input.is_dtype_open,
                           input.is_layout_open);
  for (const auto& levels : {input.black, input.white}) {
    for (const float level : levels) key += concat(' ', level);
  }
  const std::lock_guard lock(mutex_);
  std::erase_if(models_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<const FittedModel> model = models_[key].lock();
  if (!model || !model->file().is_current())
    models_[key] = model = std::make_shared<const FittedModel>(path, threads, input);
  return model;
}

}  // namespace penstock
