#include "plugins/sinks/recording/paths.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <stdexcept>

#include "pipeline/api/log.hpp"
#include "pipeline/api/source_path.hpp"

namespace penstock {

namespace fs = std::filesystem;

void prepare_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error && ::access(folder.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  if (error) {
    throw std::runtime_error(concat("cannot write in ", folder.string(), ": ", error.message()));
  }
}

void prepare_fixed_folder(std::string_view pattern) {
  prepare_folder(fs::path(pattern.substr(0, pattern.find(kSourceField))).parent_path());
}

NewFile::NewFile(const fs::path& wanted) : path_(wanted) {
  if (std::error_code ignored; fs::is_other(wanted, ignored)) return;
  prepare_folder(fs::absolute(wanted).parent_path());
  for (int number = 2;; ++number) {
    const int descriptor = ::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor >= 0) {
      ::close(descriptor);
      return;
    }
    if (const int error = errno; error != EEXIST) {
      throw std::runtime_error(
          concat("cannot make ", path_.string(), ": ", std::generic_category().message(error)));
    }
    path_.replace_filename(
        concat(wanted.stem().string(), '-', number, wanted.extension().string()));
  }
}

NewFile::~NewFile() {
  // A pipe or a device has no size, rather than one of 0.
  if (std::error_code ignored; fs::file_size(path_, ignored) == 0) fs::remove(path_, ignored);
}

}  // namespace penstock
