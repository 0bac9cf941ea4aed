#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace penstock {

/// Knows whether the disk of a sink's folder takes data, and logs each change. It finds out by
/// writing a byte, which it does only when asked to and while the disk does not work. It is for one
/// thread at a time.
class DiskWatch {
 public:
  /// Makes the folder if it can. A disk that is read-only, full or failing may work later. Any
  /// other fault, such as a file in the folder's place, is in the configuration and throws.
  DiskWatch(std::string sink, std::filesystem::path folder);

  /// While it does not, this looks again once a second.
  bool works();
  /// Looks now, as after a write that failed. Returns whether it works.
  bool check();

 private:
  void note(std::error_code error);

  const std::string sink_;
  const std::filesystem::path folder_;
  bool works_ = true;
  std::int64_t next_check_ns_ = 0;
};

}  // namespace penstock
