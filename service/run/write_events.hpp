#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace penstock {

/// Tells from inotify whether a file has been written to and not yet closed. Unlike a lease, that
/// works for a file that somebody else owns, as a container's configuration is. It knows only of
/// writes that come after `watch`. For one thread at a time.
class WriteEvents {
 public:
  WriteEvents();
  WriteEvents(const WriteEvents&) = delete;
  WriteEvents& operator=(const WriteEvents&) = delete;
  ~WriteEvents();

  /// Call it again now and then, since the path may have come to be another file.
  void watch(const std::string& path);
  /// A change need not be followed by a close, so a writer that has been quiet for long counts as
  /// gone.
  bool has_writer(const std::string& path);

 private:
  struct File {
    int watch = -1;
    int folder_watch = -1;  ///< For a file that is deleted and made anew.
    std::string name;
    std::int64_t written_ns = 0;  ///< By `steady_ns`; 0 once it has been closed.
  };

  void read_events();

  int descriptor_;  ///< Negative if the system has none to spare. No writer is seen then.
  std::map<std::string, File> files_;
};

}  // namespace penstock
