#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "plugins/sources/polled_file.hpp"
#include "plugins/sources/samples/sample_output.hpp"

namespace penstock {

/// One pass over a file or a pipe, whose first bytes can be looked at before a reader is chosen.
/// It belongs to the source's thread, and throws `SourceError`.
class ByteStream {
 public:
  /// `output` is flushed when a pipe falls silent. Both arguments outlive the object.
  ByteStream(const FileOptions& options, SampleOutput& output);

  const PolledFile& file() const { return file_; }
  /// Whether it has a length, and can `seek`.
  bool is_regular() const { return is_regular_; }

  /// Before any `read`: waits until it has `count` bytes, has ended or is stopped. Returns all that
  /// it has, which may be more.
  std::string_view peek(std::size_t count);
  /// As `PolledFile::read`.
  std::optional<std::size_t> read(std::span<std::byte> room);
  /// Fills less than `room` only at the end or at a stop.
  std::size_t read_fully(std::span<std::byte> room);
  /// `position` counts from the first byte of this pass.
  void seek(std::uint64_t position);

  /// If set, it is called when a pipe falls silent, before `output` is flushed.
  std::function<void()> on_silence;

 private:
  SampleOutput& output_;
  PolledFile file_;
  bool is_regular_;
  std::int64_t start_;  ///< Another program may have read some of standard input.
  std::string peeked_;
  std::size_t used_ = 0;  ///< Of those.
};

}  // namespace penstock
