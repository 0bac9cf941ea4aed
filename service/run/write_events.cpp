#include "service/run/write_events.hpp"

#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>

#include "pipeline/api/clock.hpp"

namespace penstock {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kQuietNs = 15 * kNsPerSecond;

/// Making a link opens nothing, so no close follows.
bool is_link(const std::string& path) {
  std::error_code ignored;
  return fs::is_symlink(path, ignored) || fs::hard_link_count(path, ignored) != 1;
}

}  // namespace

WriteEvents::WriteEvents() : descriptor_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {}

WriteEvents::~WriteEvents() {
  if (descriptor_ >= 0) close(descriptor_);
}

void WriteEvents::watch(const std::string& path) {
  read_events();
  std::error_code ignored;
  const fs::path whole = fs::absolute(path, ignored);
  File& file = files_[path];
  file.name = whole.filename();
  file.watch = inotify_add_watch(descriptor_, path.c_str(), IN_MODIFY | IN_CLOSE_WRITE);
  file.folder_watch = inotify_add_watch(descriptor_, whole.parent_path().c_str(),
                                        IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE);
}

bool WriteEvents::has_writer(const std::string& path) {
  read_events();
  const auto file = files_.find(path);
  return file != files_.end() && file->second.written_ns != 0 &&
         steady_ns() - file->second.written_ns < kQuietNs;
}

void WriteEvents::read_events() {
  std::array<char, 4096> buffer{};
  for (ssize_t size = 0; (size = read(descriptor_, buffer.data(), buffer.size())) > 0;) {
    inotify_event event{};
    for (const char* at = buffer.data(); at < buffer.data() + size;
         at += sizeof event + event.len) {
      std::memcpy(&event, at, sizeof event);
      for (auto& [path, file] : files_) {
        const bool is_named =
            event.wd == file.folder_watch && event.len > 0 && file.name == at + sizeof event;
        if (event.wd != file.watch && !is_named) continue;
        const bool is_write =
            (event.mask & IN_MODIFY) != 0 || ((event.mask & IN_CREATE) != 0 && !is_link(path));
        if ((event.mask & IN_IGNORED) == 0) file.written_ns = is_write ? steady_ns() : 0;
      }
    }
  }
}

}  // namespace penstock
