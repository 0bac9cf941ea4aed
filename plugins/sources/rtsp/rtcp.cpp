#include "plugins/sources/rtsp/rtcp.hpp"

#include "pipeline/api/clock.hpp"

namespace penstock::rtsp {
namespace {

constexpr std::uint32_t kSenderReport = 200;
constexpr std::uint32_t kReceiverReport = 201;
constexpr std::uint32_t kSourceDescription = 202;
constexpr std::uint32_t kGoodbye = 203;

/// `words` counts those that follow.
constexpr std::uint32_t header(std::uint32_t type, std::uint32_t entries, std::uint32_t words) {
  return 2U << 30 | entries << 24 | type << 16 | words;
}

}  // namespace

void Rtcp::note_packet(RtpPacket packet) {
  const int step = static_cast<std::int16_t>(packet.number() - highest_);
  highest_ = has_sender_ && step >= 0 ? highest_ + step : packet.number();
  sender_ = packet.sender();
  has_sender_ = true;
}

bool Rtcp::read(std::span<const std::uint8_t> bytes) {
  while (bytes.size() >= 4) {
    const std::size_t length = 4 * (std::size_t{GST_READ_UINT16_BE(&bytes[2])} + 1);
    if (length > bytes.size()) break;
    if (bytes[1] == kGoodbye) return true;
    if (bytes[1] == kSenderReport && length >= 16) {
      reported_time_ = GST_READ_UINT32_BE(&bytes[10]);  // The middle half of its NTP time.
      reported_at_ns_ = steady_ns();
    }
    bytes = bytes.subspan(length);
  }
  return false;
}

std::vector<std::uint8_t> Rtcp::report() const {
  std::vector<std::uint8_t> bytes;
  const auto append = [&bytes](std::initializer_list<std::uint32_t> words) {
    for (const std::uint32_t word : words) {
      for (const int shift : {24, 16, 8, 0})
        bytes.push_back(static_cast<std::uint8_t>(word >> shift));
    }
  };
  if (has_sender_) {
    const std::int64_t since_ns = reported_at_ns_ > 0 ? steady_ns() - reported_at_ns_ : 0;
    const auto since = static_cast<std::uint32_t>(since_ns / (kNsPerSecond >> 16));
    append(
        {header(kReceiverReport, 1, 7), own_id_, sender_, 0, highest_, 0, reported_time_, since});
  } else {
    append({header(kReceiverReport, 0, 1), own_id_});
  }
  append({header(kSourceDescription, 1, 4), own_id_});
  // A canonical name of 8 letters, and the zeros that end the list.
  for (const char letter : "\1\10penstock\0") bytes.push_back(letter);
  return bytes;
}

}  // namespace penstock::rtsp
