#include "pipeline/api/small_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <memory>
#include <system_error>

#include "pipeline/api/log.hpp"

namespace penstock {

std::string read_small_file(const std::string& path, std::size_t max_bytes) {
  // Only the pages that the file fills are touched.
  const auto text = std::make_unique_for_overwrite<char[]>(max_bytes + 1);
  std::ifstream file(path, std::ios::binary);
  if (file.read(text.get(), static_cast<std::streamsize>(max_bytes + 1))) {
    throw std::runtime_error(concat("is larger than the limit of ", max_bytes, " bytes"));
  }
  if (!file.eof()) throw std::system_error(errno, std::generic_category(), "cannot be read");
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  const std::string_view all(text.get(), static_cast<std::size_t>(file.gcount()));
  return std::string(all.substr(all.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
}

void make_private_file(const std::string& path) {
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
  if (descriptor >= 0) ::close(descriptor);
}

bool is_pipe(const std::string& path) {
  std::error_code unknown;
  return std::filesystem::is_other(path, unknown);
}

}  // namespace penstock
