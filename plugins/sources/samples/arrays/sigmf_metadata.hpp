#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plugins/sources/samples/arrays/stored_type.hpp"

namespace penstock {

/// What a `.sigmf-meta` file says of its recording.
struct SigmfMetadata {
  /// A stretch of samples, which lasts until the next one.
  struct Capture {
    std::uint64_t start = 0;         ///< In samples from the file's first.
    std::uint64_t header_bytes = 0;  ///< They stand before it, and are no samples.
    std::uint64_t missing = 0;       ///< Samples lost before it, by `core:global_index`.
    bool restarts = false;           ///< That index has gone back.
    std::optional<double> center_hz;
    std::optional<std::int64_t> time_ns;  ///< Since the epoch.
  };

  /// Throws `BadInput`.
  static SigmfMetadata parse(std::string_view json);

  std::string datatype;
  StoredType type;
  std::uint32_t channels = 1;
  double rate_hz = 0;   ///< 0 if it does not say.
  std::string dataset;  ///< Empty, or the name of a file in the same folder.
  std::uint64_t trailing_bytes = 0;
  std::vector<Capture> captures;  ///< In order. The first starts at 0.
};

}  // namespace penstock
