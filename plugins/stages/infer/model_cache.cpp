#include "plugins/stages/infer/model_cache.hpp"

#include <sys/stat.h>

#include <cerrno>
#include <system_error>

#include "pipeline/api/log.hpp"
#include "pipeline/api/setting.hpp"

namespace penstock {
namespace {

/// Changes whenever the file is written or replaced.
std::string identity_of(const std::string& path) {
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) {
    const std::string reason = std::generic_category().message(errno);
    throw SettingError("model", concat(path, " cannot be read: ", reason));
  }
  if (!S_ISREG(file.st_mode)) throw SettingError("model", path + " is not a file");
  return concat(file.st_dev, ' ', file.st_ino, ' ', file.st_size, ' ', file.st_ctim.tv_sec, ' ',
                file.st_ctim.tv_nsec);
}

}  // namespace

std::shared_ptr<const FittedModel> ModelCache::open(const std::string& path, int threads,
                                                    const Shape& input) {
  const std::string key = concat(identity_of(path), ' ', threads, ' ', describe(input));
  const std::lock_guard lock(mutex_);
  std::erase_if(models_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<const FittedModel> model = models_[key].lock();
  if (!model) models_[key] = model = std::make_shared<const FittedModel>(path, threads, input);
  return model;
}

}  // namespace penstock
