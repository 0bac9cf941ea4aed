#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace penstock {

/// Makes the folder if it is missing. Throws unless files can be made in it.
void prepare_folder(const std::filesystem::path& folder);

/// The same for the folder that all files of `pattern` go under, whatever their source.
void prepare_fixed_folder(std::string_view pattern);

/// A file that nothing had before, so that writing it loses nothing. If it is still empty when this
/// object goes, it is removed.
class NewFile {
 public:
  /// Makes missing folders. If `a.mp4` is taken, the file is `a-2.mp4`, or `a-3.mp4`, and so on. A
  /// pipe or a device is taken as it is.
  explicit NewFile(const std::filesystem::path& wanted);
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace penstock
