#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "pipeline/api/quota.hpp"
#include "plugins/sources/descriptor.hpp"
#include "plugins/sources/gstreamer/download.hpp"

namespace penstock {

/// The bytes of one pass over a file, a pipe or an HTTP reply. One thread at a time uses it. A stop
/// looks like its end, and a failure throws `SourceError`.
class FileBytes {
 public:
  /// Null if the input is GStreamer's to read: a `launch`, live input or a playlist. If it turns
  /// out to be a camera's reply, only `input.may_be_file` says so, since some take just one
  /// connection. `input` outlives the result.
  static std::unique_ptr<FileBytes> open(gst::Input& input, std::string_view media, Ingest& ingest,
                                         const std::stop_token& stop);

  FileBytes(const gst::Input& input, std::string_view media, std::stop_token stop);
  /// Takes over the reading of an open file or pipe, from which `already_read` has been read.
  FileBytes(const Descriptor& file, std::string name, std::string_view already_read,
            std::stop_token stop);

  /// For messages. It holds no secret.
  const std::string& name() const { return name_; }
  /// Such as `mp4`; it may be empty.
  const std::string& ending() const { return ending_; }
  bool is_stopped() const { return stop_.stop_requested(); }

  /// Before any `read`: the first bytes, or all if it has fewer.
  std::string_view peek(std::size_t count);
  /// Returns how many it has put in `room`, and 0 at the end.
  std::size_t read(std::span<std::byte> room);

  /// Nothing unless it can `seek`.
  std::optional<std::int64_t> length() const { return length_; }
  void seek(std::int64_t position) { position_ = position; }
  std::int64_t position() const { return position_; }
  /// Before any `read`: copies all of it to a temporary file, so that it can `seek`.
  void spool();

  /// Once it has been read: throws if it is shorter than its own headers say.
  void check_not_truncated();

 private:
  void take_up_file(std::string_view already_read);
  std::string next_piece();
  std::string read_at(std::uint64_t position, std::size_t count);

  const std::stop_token stop_;
  const Quota descriptors_{Resource::descriptors, 2};
  std::string name_;
  std::string ending_;

  // With a `length_`, `file_` is read at any place. If not, pieces come from it or the download.
  std::optional<Descriptor> file_;
  std::optional<Waiter> waiter_;
  std::optional<gst::Download> download_;
  std::optional<std::int64_t> length_;
  std::int64_t start_ = 0;  ///< Of standard input, of which another program may have read some.
  std::int64_t position_ = 0;
  std::string head_;    ///< The first bytes.
  std::string unread_;  ///< Of the last pieces.
};

}  // namespace penstock
