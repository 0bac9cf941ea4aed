#include "service/run/file_watch.hpp"

#include <fstream>
#include <optional>
#include <thread>
#include <utility>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "service/files/file_stamp.hpp"
#include "service/run/signals.hpp"
#include "service/text.hpp"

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

/// Opening a pipe to ask would let its writer go ahead with nobody reading.
bool has_writer(const std::string& path) {
  return !stamp_of(path).empty() && is_open_for_writing(path);
}

}  // namespace

bool FileWatch::is_being_written(const std::string& path) {
  return has_writer(path) || writes_.has_writer(path);
}

void FileWatch::add(const std::string& path, const std::string& stamp) {
  File& file = files_[path];
  file.read = file.seen = stamp;
  file.is_named = file.is_watched = true;
  writes_.watch(path);
}

Digests FileWatch::digest(const std::vector<NamedFile>& files) {
  Digests digests;
  for (const NamedFile& named : files) {
    File& file = files_[named.path];
    file.is_watched = file.is_watched || named.is_watched;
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
  awaited_.clear();
  for (auto& [path, file] : files_) {
    file.read = file.seen = stamp_of(path);
    file.is_named = false;
  }
}

void FileWatch::end_round() {
  std::erase_if(files_, [](const auto& entry) { return !entry.second.is_named; });
  for (auto& [path, file] : files_) file.applied = file.read;
}

std::optional<std::string> FileWatch::await_writer(const std::vector<std::string>& newly_named) {
  for (const std::string& path : newly_named) {
    const auto [entry, is_new] = files_.try_emplace(path);
    if (is_new) entry->second.read = entry->second.seen = stamp_of(path);
    entry->second.is_watched = true;
  }
  for (const auto& [path, file] : files_) {
    if (!file.is_watched) continue;
    // In this order, a writer that is missed by the first look has left a new stamp for the second.
    const bool is_open = file.read != file.applied && is_being_written(path);
    if (is_open || stamp_of(path) != file.read) return awaited_ = path;
  }
  return std::nullopt;
}

bool FileWatch::has_settled_change() {
  bool has_changed = false;
  bool is_settled = true;
  for (auto& [path, file] : files_) {
    if (!file.is_watched) continue;
    writes_.watch(path);
    const std::string before = std::exchange(file.seen, stamp_of(path));
    has_changed =
        has_changed || (path == awaited_ ? !is_being_written(path) : file.seen != file.read);
    is_settled = is_settled && file.seen == before;
  }
  return has_changed && is_settled;
}

void wait_for_writer(const std::string& path) {
  if (!has_writer(path)) return;
  std::string seen = stamp_of(path);
  std::int64_t seen_ns = steady_ns();
  const auto is_done = [&] {
    return has_settled(path, std::max(steady_ns() - seen_ns, age_ns(path)), 1);
  };
  if (is_done()) return;
  log(LogLevel::warn, "waiting, since ", printable(path), " is still open for writing");
  while (!is_done() && stop_signal() == 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    const std::string before = std::exchange(seen, stamp_of(path));
    if (seen != before) seen_ns = steady_ns();
  }
}

}  // namespace penstock
