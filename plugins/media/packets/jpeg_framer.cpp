// The markers are those of ITU-T T.81, annex B.

#include "plugins/media/packets/jpeg_framer.hpp"

#include <algorithm>

#include "pipeline/api/log.hpp"
#include "pipeline/api/source.hpp"

namespace penstock::media {
namespace {

constexpr std::size_t kMaxBytes = std::size_t{64} << 20;

constexpr std::uint8_t kStart = 0xd8;
constexpr std::uint8_t kEnd = 0xd9;
constexpr std::uint8_t kScan = 0xda;
constexpr std::size_t kScanSignBytes = 5;

bool is_frame_header(std::uint8_t marker) {
  return marker >> 4 == 0xc && marker != 0xc4 && marker != 0xc8 && marker != 0xcc;
}

/// Within a scan only these have a length. Any other code there is a restart marker, a stuffed byte
/// or damage, and must not make us skip the end of the picture.
bool may_follow_scan(std::uint8_t marker) {
  return marker == 0xc4 || marker == kScan || marker == 0xdb || marker == 0xdd;
}

/// By the header of one with three components or with one.
bool holds_scan(std::string_view bytes) {
  return bytes.find({"\xff\xda\0\x0c\3", kScanSignBytes}) != std::string_view::npos ||
         bytes.find({"\xff\xda\0\x08\1", kScanSignBytes}) != std::string_view::npos;
}

}  // namespace

void JpegFramer::expect(std::size_t bytes) {
  bytes_.reserve(std::min(bytes, kMaxBytes));
}

void JpegFramer::add(std::string_view bytes) {
  forget_taken();
  if (bytes_.size() > kMaxBytes) {
    throw SourceError(SourceState::failed, concat("data arrives, but ", kMaxBytes >> 20,
                                                  " MiB of it hold no whole frame"));
  }
  bytes_ += bytes;
}

std::optional<JpegFramer::Jpeg> JpegFramer::next() {
  forget_taken();
  if (read_ == 0) {
    const std::size_t start = bytes_.find("\xff\xd8\xff");
    has_skipped_scan_ = has_skipped_scan_ || holds_scan(std::string_view(bytes_).substr(0, start));
    if (start == std::string::npos) {
      if (bytes_.size() > kScanSignBytes) bytes_.erase(0, bytes_.size() - kScanSignBytes);
      return std::nullopt;
    }
    bytes_.erase(0, start);
    read_ = 2;
  }
  for (std::size_t at = 0; (at = bytes_.find('\xff', read_)) != std::string::npos;) {
    read_ = at;
    if (at + 1 == bytes_.size()) return std::nullopt;
    const auto marker = static_cast<std::uint8_t>(bytes_[at + 1]);
    if (marker == kEnd) return take(at + 2);
    if (marker == kStart) return take(at);
    if (is_in_scan_ ? !may_follow_scan(marker) : marker < 0xc0 || marker == 0xff) {
      ++read_;
      continue;
    }
    if (at + (is_frame_header(marker) ? 9 : 4) > bytes_.size()) return std::nullopt;
    if (is_frame_header(marker)) {
      found_.height = number_at(at + 5);
      found_.width = number_at(at + 7);
    }
    is_in_scan_ = is_in_scan_ || marker == kScan;
    read_ = at + 2 + number_at(at + 2);
  }
  read_ = std::max(read_, bytes_.size());
  return std::nullopt;
}

std::optional<JpegFramer::Jpeg> JpegFramer::rest() {
  return read_ > 0 ? std::optional(take(bytes_.size())) : std::nullopt;
}

std::uint32_t JpegFramer::number_at(std::size_t at) const {
  return static_cast<std::uint8_t>(bytes_[at]) * 256U + static_cast<std::uint8_t>(bytes_[at + 1]);
}

JpegFramer::Jpeg JpegFramer::take(std::size_t bytes) {
  found_.bytes = std::string_view(bytes_).substr(0, bytes);
  taken_ = bytes;
  read_ = 0;
  is_in_scan_ = false;
  return std::exchange(found_, {});
}

}  // namespace penstock::media
