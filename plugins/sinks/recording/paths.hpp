#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

namespace penstock {

/// Makes the folder if it is missing. Returns the error, unless files may be made in it.
std::error_code make_folder(const std::filesystem::path& folder);
std::string cannot_write_in(const std::filesystem::path& folder, std::error_code error);
/// Makes it likewise, and throws that message, as `SinkWaits` if the disk is at fault.
void prepare_folder(const std::filesystem::path& folder);

/// Writes all of `bytes` at that place in a file. Returns 0, or the `errno` that stopped it.
int write_at(int descriptor, std::uint64_t at, std::span<const std::byte> bytes);
std::string cannot_write(const std::filesystem::path& file, int error);

/// The folder that all files of `pattern` go under, whatever their source.
std::filesystem::path fixed_folder_of(std::string_view pattern);

/// A file that nothing had before, so that writing it loses nothing. If it is still empty when this
/// object goes, it is removed.
class NewFile {
 public:
  /// Makes missing folders. If `a.mp4` is taken, the file is `a-2.mp4`, or `a-3.mp4`, and so on. A
  /// pipe or a device is taken as it is. With a `companion`, the name is free with that ending too.
  /// It throws like `prepare_folder`.
  explicit NewFile(const std::filesystem::path& wanted, std::string_view companion = "");
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace penstock
