#include "plugins/sources/rtsp/rtp_sequence.hpp"

#include <algorithm>

namespace penstock::rtsp {
namespace {

/// A longer step is no count of lost packets. It is the limit that RFC 3550 suggests.
constexpr int kLongestHole = 3000;

std::uint32_t print_of(RtpPacket packet) {
  constexpr std::uint32_t kMixer = 2'654'435'761;
  const std::uint32_t end = GST_READ_UINT32_BE(packet.bytes.last(4).data());
  const auto size = static_cast<std::uint32_t>(packet.bytes.size());
  return ((packet.ticks() * kMixer + end) * kMixer + size) * 2 + 1;
}

}  // namespace

bool RtpSequence::is_old(RtpPacket packet, int behind) const {
  if (behind >= kWindow || packet.sender() != sender_) return false;
  if (behind >= known_) return static_cast<std::int32_t>(packet.ticks() - newest_ticks_) <= 0;
  const std::uint32_t print = prints_.at(packet.number() % kWindow);
  return print == 0 || print == print_of(packet);
}

RtpSequence::Place RtpSequence::place(RtpPacket packet) {
  const std::uint16_t number = packet.number();
  const auto renumbered = [&] { return static_cast<std::uint16_t>(number + offset_); };
  const int step = static_cast<std::int16_t>(number - newest_);
  if (known_ > 0 && step <= 0 && is_old(packet, -step)) {
    prints_.at(number % kWindow) = print_of(packet);
    return {Order::old, renumbered()};
  }

  int lost = 0;
  if (known_ == 0) {
    known_ = 1;
  } else if (step > 0 && step <= kLongestHole && packet.sender() == sender_) {
    lost = step - 1;
    for (int back = std::min(lost, kWindow); back > 0; --back) {
      prints_.at(static_cast<std::uint16_t>(number - back) % kWindow) = 0;
    }
    known_ = std::min(known_ + step, kWindow);
  } else {
    // A new series. A leap ahead hides a loss only if time has passed too.
    lost = step > 0 && static_cast<std::int32_t>(packet.ticks() - newest_ticks_) > rate_hz_ ? 1 : 0;
    offset_ = static_cast<std::uint16_t>(offset_ + 1 + lost - step);
    known_ = 1;
  }
  sender_ = packet.sender();
  newest_ = number;
  newest_ticks_ = packet.ticks();
  prints_.at(number % kWindow) = print_of(packet);
  return {lost > 0 ? Order::after_hole : Order::next, renumbered()};
}

void RtpSequence::leave_out(RtpPacket packet) {
  const bool is_next = packet.number() == static_cast<std::uint16_t>(newest_ + 1);
  if (known_ == 0 || packet.sender() != sender_ || !is_next) return;
  const std::uint32_t ticks = newest_ticks_;
  place(packet);
  newest_ticks_ = ticks;
  --offset_;
}

}  // namespace penstock::rtsp
