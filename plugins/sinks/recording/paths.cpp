#include "plugins/sinks/recording/paths.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <stdexcept>

#include "pipeline/api/log.hpp"
#include "pipeline/api/sink.hpp"
#include "pipeline/api/source_path.hpp"

namespace penstock {

namespace fs = std::filesystem;

namespace {

[[noreturn]] void fail(const std::string& message, int error) {
  if (is_disk_trouble(error)) throw SinkWaits(message);
  throw std::runtime_error(message);
}

}  // namespace

std::error_code make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error && ::access(folder.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  return error;
}

std::string cannot_write_in(const fs::path& folder, std::error_code error) {
  return concat("cannot write in ", folder.string(), ": ", error.message());
}

void prepare_folder(const fs::path& folder) {
  if (const auto error = make_folder(folder)) fail(cannot_write_in(folder, error), error.value());
}

int write_at(int descriptor, std::uint64_t at, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written =
        ::pwrite(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(at));
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return errno;
    at += written;
    bytes = bytes.subspan(written);
  }
  return 0;
}

std::string cannot_write(const fs::path& file, int error) {
  return concat("cannot write ", file.string(), ": ", std::generic_category().message(error));
}

fs::path fixed_folder_of(std::string_view pattern) {
  return fs::path(pattern.substr(0, pattern.find(kSourceField))).parent_path();
}

NewFile::NewFile(const fs::path& wanted, std::string_view companion) : path_(wanted) {
  if (std::error_code ignored; fs::is_other(wanted, ignored)) return;
  prepare_folder(fs::absolute(wanted).parent_path());
  for (int number = 1;; ++number) {
    if (number > 1) {
      path_.replace_filename(
          concat(wanted.stem().string(), '-', number, wanted.extension().string()));
    }
    if (!companion.empty() && fs::exists(fs::path(path_).replace_extension(companion))) continue;
    const int descriptor = ::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor >= 0) {
      ::close(descriptor);
      return;
    }
    if (const int error = errno; error != EEXIST) {
      fail(concat("cannot make ", path_.string(), ": ", std::generic_category().message(error)),
           error);
    }
  }
}

NewFile::~NewFile() {
  // A pipe or a device has no size, rather than one of 0.
  if (std::error_code ignored; fs::file_size(path_, ignored) == 0) fs::remove(path_, ignored);
}

}  // namespace penstock
