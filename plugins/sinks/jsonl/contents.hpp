#pragma once

#include <cstdint>
#include <string>

// What a file holds already, which says whether it may be added to, cut or deleted.

namespace penstock {

enum class Contents : std::uint8_t { records, text, binary };

/// By its beginning, past any zeros that a power cut has left. A file that is empty or cannot be
/// read counts as text.
Contents contents_of(const std::string& path);

/// How the first `size_bytes` of a file end. A file that cannot be read counts as sound.
struct LastLine {
  static LastLine of(const std::string& path, std::uint64_t size_bytes);

  /// What a crash has left of a record, or of zeros in its place. Any other text is the user's.
  std::uint64_t torn_bytes = 0;
  /// Whether what comes before those lacks its line break.
  bool is_open = false;
};

}  // namespace penstock
