#include "plugins/sources/samples/vita49/packet.hpp"

#include <array>
#include <bit>

#include "plugins/sources/byte_order.hpp"

namespace penstock::vita49 {
namespace {

constexpr std::size_t kWordBytes = 4;

/// Takes big-endian words off the front. Past the end it gives zeros, and remembers.
struct Words {
  std::uint64_t take(std::size_t words) {
    if (rest.size() < words * kWordBytes) {
      is_short = true;
      return 0;
    }
    const std::uint64_t value = big_endian(rest.first(words * kWordBytes));
    rest = rest.subspan(words * kWordBytes);
    return value;
  }

  std::span<const std::byte> rest;
  bool is_short = false;
};

bool has_bit(std::uint64_t word, int bit) {
  return (word >> bit & 1) != 0;
}

/// Frequencies have 20 bits behind the point.
double hertz(std::uint64_t field) {
  return static_cast<double>(static_cast<std::int64_t>(field)) * 0x1p-20;
}

}  // namespace

std::optional<Packet> Packet::parse(std::span<const std::byte> datagram) {
  Words words{datagram};
  const std::uint64_t header = words.take(1);
  const std::uint64_t type = header >> 28;
  if (type > 7 || (header & 0xffff) * kWordBytes != datagram.size()) return std::nullopt;

  Packet packet{.count = static_cast<unsigned>(header >> 16 & 15)};
  // In a data packet, bit 24 marks a spectrum.
  if (type <= 1 && !has_bit(header, 24)) packet.type = Type::data;
  if (type == 4) packet.type = Type::context;
  if (type != 0 && type != 2) packet.stream_id = static_cast<std::uint32_t>(words.take(1));
  if (has_bit(header, 27)) packet.pad_bits = static_cast<unsigned>(words.take(2) >> 59);
  if (const std::uint64_t epoch = header >> 22 & 3; epoch != 0) {
    packet.time.seconds = static_cast<std::uint32_t>(words.take(1));
    packet.time.is_utc = epoch == 1;
  }
  packet.time.counts = static_cast<Timestamp::Fraction>(header >> 20 & 3);
  if (packet.time.counts != Timestamp::Fraction::none) packet.time.fraction = words.take(2);

  const std::size_t trailer_bytes = type <= 3 && has_bit(header, 26) ? kWordBytes : 0;
  if (words.is_short || words.rest.size() < trailer_bytes) return std::nullopt;
  packet.payload = words.rest.first(words.rest.size() - trailer_bytes);
  return packet;
}

bool Context::update(const Packet& packet) {
  // The lengths in words of the fields that bits 30 to 15 of the first indicator announce.
  constexpr auto kWords =
      std::to_array<std::size_t>({1, 2, 2, 2, 2, 2, 1, 1, 1, 2, 2, 1, 1, 2, 1, 2});
  constexpr int kRf = 27;
  constexpr int kRfOffset = 26;
  constexpr int kRate = 21;
  constexpr int kPayloadFormat = 15;

  Words words{packet.payload};
  const std::uint64_t indicator = words.take(1);
  // With bit 7, each field is followed by attributes, which would move all the others.
  if (has_bit(indicator, 7)) return false;
  words.take(std::popcount(indicator & 0b1110));

  Context now = *this;
  int bit = 31;
  for (const std::size_t length : kWords) {
    if (!has_bit(indicator, --bit)) continue;
    const std::uint64_t field = words.take(length);
    if (bit == kRf) now.rf_hz = hertz(field) > 0 ? std::optional(hertz(field)) : std::nullopt;
    if (bit == kRfOffset) now.rf_offset_hz = hertz(field);
    if (bit == kRate && hertz(field) >= 1) now.rate_hz = hertz(field);
    if (bit == kPayloadFormat) now.payload_format = field;
  }
  if (words.is_short) return false;
  *this = now;
  return (indicator & (1U << kRf | 1U << kRfOffset | 1U << kRate | 1U << kPayloadFormat)) != 0;
}

}  // namespace penstock::vita49
