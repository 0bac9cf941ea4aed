#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <string>

#include "pipeline/api/param.hpp"
#include "plugins/sources/descriptor.hpp"

namespace penstock {

/// What `uri`, `loop` and `stall_timeout_s` say of a file, a named pipe or standard input.
struct FileOptions {
  explicit FileOptions(const Setting& params);

  bool is_standard_input;
  std::string name;  ///< The path, or words for messages.
  bool loop;         ///< Never for standard input, which cannot be read again.
  double stall_timeout_s;
};

/// One pass over such a file, which never waits past a request to stop. It belongs to the source's
/// thread, and throws `SourceError`.
class PolledFile {
 public:
  /// `flush` is called before a stall or a failure is told of, and no sooner, so that what a pipe
  /// gives does not depend on how its writer is scheduled. `options` and `ingest` outlive the
  /// object.
  PolledFile(const FileOptions& options, Ingest& ingest, const std::stop_token& stop,
             std::function<void()> flush);

  const Descriptor& descriptor() const { return input_; }
  /// Nothing for a pipe.
  std::optional<std::size_t> length() const;

  /// How many bytes it put in `room`, and 0 at the end. Nothing if none have come yet.
  std::optional<std::size_t> read(std::span<std::byte> room);

 private:
  const FileOptions& options_;
  Ingest& ingest_;
  std::stop_token stop_;
  std::function<void()> flush_;
  Descriptor input_;
  Waiter waiter_;
  bool is_stalled_ = false;
};

}  // namespace penstock
