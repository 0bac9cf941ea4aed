#include "tests/bench/archive/collection.hpp"

#include <iomanip>

#include "pipeline/api/log.hpp"

namespace penstock::bench {

std::string Collection::file_name(std::size_t file) const {
  return concat(std::setfill('0'), std::setw(6), file, ending);
}

void Collection::write(const ScratchFolder& folder) const {
  namespace fs = std::filesystem;
  const auto name_of = [&](std::size_t file) { return concat(name, '/', file_name(file)); };
  fs::create_directory(folder.path(name));
  for (std::size_t file = 0; file < files; ++file) {
    const std::string path = folder.path(name_of(file));
    if (file >= originals.size()) {
      fs::create_hard_link(folder.path(name_of(file % originals.size())), path);
      continue;
    }
    folder.write(name_of(file), originals[file].bytes);
    if (fs::file_size(path) != originals[file].bytes.size())
      throw std::runtime_error("cannot write " + path);
  }
}

}  // namespace penstock::bench
