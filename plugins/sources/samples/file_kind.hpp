#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace penstock {

/// What a file is, by its first bytes.
struct FileKind {
  enum class Reader : std::uint8_t { none, csv, npy, wav, sigmf, capture };

  std::string_view name;  ///< Such as "a WAV file".
  Reader reader = Reader::none;
  std::string_view advice;  ///< What to do with it, if we have no reader.
};

/// Nothing if the bytes start with no known signature. Each is long enough that raw samples are
/// unlikely to have it by chance.
std::optional<FileKind> kind_by_signature(std::string_view head);

/// Such as `.csv`, in lower case. It may be empty.
std::string ending_of(const std::string& path);

}  // namespace penstock
