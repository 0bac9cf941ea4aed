#include "plugins/sinks/clips/patched_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace penstock {

// Without `O_NONBLOCK`, a pipe of that name would keep the sink's thread for ever.
PatchedFile::PatchedFile(const std::filesystem::path& wanted, std::string_view companion)
    : file_(wanted, companion),
      descriptor_(::open(path().c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC), "open a clip") {}

void PatchedFile::write(std::uint64_t at, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t written =
        ::pwrite(descriptor_.get(), bytes.data(), bytes.size(), static_cast<off_t>(at));
    if (written < 0) {
      const int error = errno;
      if (error == EINTR) continue;
      throw std::system_error(error, std::generic_category(), "cannot write " + path().string());
    }
    at += written;
    bytes = bytes.subspan(written);
  }
}

}  // namespace penstock
