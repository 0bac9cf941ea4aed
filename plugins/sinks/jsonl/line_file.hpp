#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace penstock {

/// The path that stands for standard output.
inline constexpr std::string_view kStandardOutput = "-";

/// A file or pipe that only ever gains whole lines. Errors name the path and the cause.
class LineFile {
 public:
  /// Makes missing folders, and opens for appending.
  explicit LineFile(std::string path);
  LineFile(const LineFile&) = delete;
  LineFile& operator=(const LineFile&) = delete;
  ~LineFile();

  /// Returns how many of `lines` were written, and throws if none was: `SinkClosed` if the reader
  /// of a pipe has gone.
  std::size_t append(std::string_view lines);

  /// Renames PATH.1 to PATH.2 and so on, and the file to PATH.1; then starts a new file. Of those
  /// with a number, `keep` stay.
  void rotate(std::optional<std::int64_t> keep);

  /// Stays 0 for a pipe or a device, so that it is never rotated.
  std::uint64_t size_bytes() const { return size_bytes_; }

 private:
  void open();
  void close();
  /// Removes the last `bytes` written, if they are still the end of a file.
  bool take_back(std::size_t bytes) const;
  [[noreturn]] void fail(const char* action, int error);

  std::string path_;
  /// A file is closed after an error, so that one that was deleted to make room is made again.
  int descriptor_ = -1;
  bool is_regular_ = false;
  bool ends_mid_line_ = false;
  std::uint64_t size_bytes_ = 0;
};

}  // namespace penstock
