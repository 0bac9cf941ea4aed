#include "plugins/sources/samples/byte_stream.hpp"

#include <unistd.h>

#include <algorithm>

namespace penstock {

ByteStream::ByteStream(const FileOptions& options, SampleOutput& output)
    : output_(output),
      file_(options, output.ingest(), output.stop(),
            [this] {
              if (on_silence) on_silence();
              output_.flush();
            }),
      is_regular_(file_.length().has_value()),
      start_(is_regular_ ? ::lseek(file_.descriptor().get(), 0, SEEK_CUR) : 0) {}

std::string_view ByteStream::peek(std::size_t count) {
  constexpr std::size_t kLeastRoom = 4096;
  std::string piece(std::max(count, kLeastRoom), '\0');
  while (peeked_.size() < count && output_.is_open()) {
    const std::optional<std::size_t> bytes = file_.read(std::as_writable_bytes(std::span(piece)));
    if (bytes == 0U) break;
    peeked_.append(piece, 0, bytes.value_or(0));
  }
  return peeked_;
}

std::optional<std::size_t> ByteStream::read(std::span<std::byte> room) {
  if (used_ == peeked_.size()) return file_.read(room);
  const std::size_t bytes = peeked_.copy(reinterpret_cast<char*>(room.data()), room.size(), used_);
  used_ += bytes;
  return bytes;
}

std::size_t ByteStream::read_fully(std::span<std::byte> room) {
  std::size_t filled = 0;
  while (filled < room.size() && output_.is_open()) {
    const std::optional<std::size_t> bytes = read(room.subspan(filled));
    if (bytes == 0U) break;
    filled += bytes.value_or(0);
  }
  return filled;
}

void ByteStream::seek(std::uint64_t position) {
  used_ = peeked_.size();
  if (::lseek(file_.descriptor().get(), start_ + static_cast<off_t>(position), SEEK_SET) < 0) {
    throw system_failure(SourceState::failed, "seek in the input");
  }
}

}  // namespace penstock
