#include "service/small_file.hpp"

#include <cerrno>
#include <fstream>
#include <system_error>

#include "pipeline/api/log.hpp"

namespace penstock {

std::string read_small_file(const std::string& path, std::size_t max_bytes) {
  std::string text(max_bytes + 1, '\0');
  std::ifstream file(path, std::ios::binary);
  if (file.read(text.data(), static_cast<std::streamsize>(text.size()))) {
    throw std::runtime_error(concat("is larger than the limit of ", max_bytes, " bytes"));
  }
  if (!file.eof()) throw std::system_error(errno, std::generic_category(), "cannot be read");
  text.resize(file.gcount());
  return text;
}

}  // namespace penstock
