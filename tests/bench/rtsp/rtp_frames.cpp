#include "tests/bench/rtsp/rtp_frames.hpp"

#include "pipeline/api/log.hpp"

namespace penstock::bench {
namespace {

/// As cameras do, so that a packet fits an Ethernet frame.
constexpr std::size_t kPayloadBytes = 1400;
constexpr std::size_t kFramingBytes = 4;
constexpr std::size_t kHeaderBytes = 12;
constexpr std::int64_t kClockHz = 90'000;

/// By RFC 6184: a unit that is too large goes in fragments.
std::vector<std::string> payloads_of(std::string_view frame) {
  constexpr std::string_view kStart("\0\0\1", 3);
  std::vector<std::string> payloads;
  for (std::size_t at = frame.find(kStart); at != std::string_view::npos;) {
    const std::size_t begin = at + kStart.size();
    at = frame.find(kStart, begin);
    std::string_view unit = frame.substr(begin, at - begin);
    unit = unit.substr(0, unit.find_last_not_of('\0') + 1);
    if (unit.size() <= kPayloadBytes) payloads.emplace_back(unit);
    for (std::size_t from = 1; unit.size() > kPayloadBytes && from < unit.size();
         from += kPayloadBytes) {
      const int ends = (from == 1 ? 0x80 : 0) | (from + kPayloadBytes >= unit.size() ? 0x40 : 0);
      payloads.push_back(concat(static_cast<char>((unit[0] & 0xe0) | 28),
                                static_cast<char>((unit[0] & 0x1f) | ends),
                                unit.substr(from, kPayloadBytes)));
    }
  }
  return payloads;
}

void put_big_endian(char* place, std::uint64_t number, int width) {
  while (width-- > 0) *place++ = static_cast<char>(number >> (8 * width));
}

}  // namespace

RtpFrames::RtpFrames(const Clip& clip) : fps_(clip.fps) {
  for (const std::string& coded : clip.frames) {
    Frame& frame = frames_.emplace_back();
    const std::vector<std::string> payloads = payloads_of(coded);
    for (const std::string& payload : payloads) {
      std::string head(kFramingBytes + kHeaderBytes, '\0');
      head[0] = '$';
      put_big_endian(&head[2], kHeaderBytes + payload.size(), 2);
      const int marker = &payload == &payloads.back() ? 0x80 : 0;
      put_big_endian(&head[kFramingBytes], 0x8000 | marker | 96, 2);
      frame.headers.push_back(frame.bytes.size() + kFramingBytes);
      frame.bytes += head + payload;
    }
  }
}

void RtpFrames::append(std::int64_t frame, Sender& sender, std::string& bytes) const {
  const Frame& packets = frames_[frame % frames_.size()];
  const std::size_t begin = bytes.size();
  bytes += packets.bytes;
  for (const std::size_t offset : packets.headers) {
    char* header = &bytes[begin + offset];
    put_big_endian(header + 2, sender.sequence++, 2);
    put_big_endian(header + 4, frame * kClockHz / fps_, 4);
    put_big_endian(header + 8, sender.id, 4);
  }
}

}  // namespace penstock::bench
