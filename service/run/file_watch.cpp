#include "service/run/file_watch.hpp"

#include <fstream>
#include <utility>

#include "service/config/named_files.hpp"

namespace penstock {

void FileWatch::add(const std::string& path, const std::string& stamp) {
  File& file = files_[path];
  file.read = file.seen = stamp;
  file.is_named = true;
}

std::size_t FileWatch::digest(const std::string& path) {
  File& file = files_[path];
  if (file.is_named) return file.digest;
  add(path, stamp_of(path));
  // Reading a pipe would take its contents from whoever it is meant for.
  if (file.read.empty()) return file.digest;
  std::ifstream stream(path, std::ios::binary);
  std::string block(std::size_t{1} << 16, '\0');
  std::size_t hash = 1;
  while (stream.read(block.data(), std::ssize(block)) || stream.gcount() > 0) {
    hash = hash * 31 + std::hash<std::string_view>()({block.data(), std::size_t(stream.gcount())});
  }
  if (stream.eof()) file.digest = hash;
  return file.digest;
}

void FileWatch::begin_round() {
  for (auto& [path, file] : files_) {
    file.read = file.seen = stamp_of(path);
    file.is_named = false;
  }
}

void FileWatch::end_round() {
  std::erase_if(files_, [](const auto& entry) { return !entry.second.is_named; });
}

bool FileWatch::has_settled_change() {
  bool has_changed = false;
  bool is_settled = true;
  for (auto& [path, file] : files_) {
    const std::string before = std::exchange(file.seen, stamp_of(path));
    has_changed = has_changed || file.seen != file.read;
    is_settled = is_settled && file.seen == before;
  }
  return has_changed && is_settled;
}

}  // namespace penstock
