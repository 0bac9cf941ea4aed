#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace penstock {

/// The path that stands for standard output.
inline constexpr std::string_view kStandardOutput = "-";

/// A path that takes no records, whatever other files do. Waiting would not help.
class UnfitPath : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A full file becomes PATH.1, the former PATH.1 becomes PATH.2, and so on.
struct Rotation {
  std::uint64_t max_bytes = std::numeric_limits<std::uint64_t>::max();
  std::optional<std::int64_t> keep;  ///< How many of those with a number stay.
};

/// A file or pipe that only ever gains whole lines. Errors name the path and the cause.
///
/// Several may share a file, by any of its names and from any process: each works under `flock`,
/// and first looks at what the others have left.
class LineFile {
 public:
  /// Makes missing folders, opens for appending, and mends the last line. A named pipe that has no
  /// reader yet is left for later, so this waits for nobody.
  LineFile(std::string path, Rotation rotation);
  LineFile(const LineFile&) = delete;
  LineFile& operator=(const LineFile&) = delete;
  ~LineFile();

  /// Opens such a pipe, which takes until it has a reader. So does `append`.
  void wait_for_reader();

  /// Returns how many of the `count` lines were written, and throws if none was: `SinkClosed` if
  /// the reader of a pipe has gone, and `SinkWaits` if the disk is full.
  std::size_t append(std::string_view lines, std::size_t count);

  /// As `Sink::find_written`. Nothing is found in a pipe, a device or standard output.
  std::vector<std::uint64_t> find_written(std::uint64_t series, std::uint64_t from);

  bool is_regular() const { return S_ISREG(status_.st_mode); }
  /// Whether a write may wait for a reader.
  bool has_reader() const { return S_ISFIFO(status_.st_mode) || S_ISSOCK(status_.st_mode); }

 private:
  /// `flags` are added to the usual ones.
  void open(int flags = 0);
  void close();
  /// Waits for the lock of the file that has the path now.
  void lock();
  void unlock() const;

  // With the lock held.
  /// Returns how many bytes were written: whole lines, or none after a rotation.
  std::size_t append_some(std::string_view lines);
  /// Returns whether the path still leads to this file.
  bool refresh();
  void mend_last_line();
  void rotate();
  /// Removes the last `bytes` written, if they are still the end of a file.
  bool take_back(std::size_t bytes) const;

  [[noreturn]] void fail(const char* action, int error);

  const std::string path_;
  const Rotation rotation_;
  int descriptor_ = -1;
  struct stat status_{};
  /// The file's size when its last line was last known. Another size is another writer's work.
  std::optional<std::uint64_t> size_bytes_;
  bool ends_mid_line_ = false;
};

}  // namespace penstock
