#include "service/run/file_watch.hpp"

#include <fstream>
#include <optional>
#include <utility>

namespace penstock {
namespace {

std::optional<std::size_t> hash_of(const std::string& path) {
  std::ifstream stream(path, std::ios::binary);
  std::string block(std::size_t{1} << 16, '\0');
  std::size_t hash = 1;
  while (stream.read(block.data(), std::ssize(block)) || stream.gcount() > 0) {
    hash = hash * 31 + std::hash<std::string_view>()({block.data(), std::size_t(stream.gcount())});
  }
  return stream.eof() ? std::optional(hash) : std::nullopt;
}

}  // namespace

void FileWatch::add(const std::string& path, const std::string& stamp) {
  files_[path] = {.read = stamp, .seen = stamp, .is_named = true, .is_watched = true};
}

Digests FileWatch::digest(const std::vector<NamedFile>& files) {
  Digests digests;
  for (const NamedFile& named : files) {
    File& file = files_[named.path];
    file.is_watched = file.is_watched || named.is_credential();
    if (!std::exchange(file.is_named, true)) {
      file.read = file.seen = stamp_of(named.path);
      // Reading a pipe would take its contents from whoever it is meant for.
      if (!file.read.empty()) file.digest = hash_of(named.path).value_or(file.digest);
    }
    digests[named.path] = file.digest;
  }
  return digests;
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
    if (!file.is_watched) continue;
    const std::string before = std::exchange(file.seen, stamp_of(path));
    has_changed = has_changed || file.seen != file.read;
    is_settled = is_settled && file.seen == before;
  }
  return has_changed && is_settled;
}

}  // namespace penstock
