#include "plugins/sources/samples/vita49/unpacker.hpp"

#include <algorithm>

#include "pipeline/api/log.hpp"
#include "plugins/sources/samples/bad_input.hpp"

namespace penstock::vita49 {
namespace {

constexpr unsigned kSignedInteger = 0;
constexpr unsigned kFloat = 14;

unsigned bits_of(std::uint64_t field, int lowest, int count) {
  return static_cast<unsigned>(field >> lowest) & ((1U << count) - 1);
}

/// The signed number of up to 16 bits that starts at this bit.
int item_at(std::span<const std::byte> payload, std::size_t bit, unsigned item_bits) {
  std::uint32_t window = 0;
  for (std::size_t at = bit / 8; at < bit / 8 + 3; ++at) {
    window = window << 8 | (at < payload.size() ? std::to_integer<std::uint32_t>(payload[at]) : 0);
  }
  return static_cast<std::int32_t>(window << (8 + bit % 8)) >> (32 - item_bits);
}

}  // namespace

Unpacker::Unpacker(std::uint64_t payload_format)
    : is_link_efficient_(bits_of(payload_format, 63, 1) == 1),
      is_complex_(bits_of(payload_format, 61, 2) == 1),
      field_bits_(bits_of(payload_format, 38, 6) + 1),
      item_bits_(bits_of(payload_format, 32, 6) + 1) {
  const unsigned item = bits_of(payload_format, 56, 5);
  const bool is_float = item == kFloat && item_bits_ == 32;
  const bool is_integer = item == kSignedInteger && item_bits_ <= 16;
  const bool is_polar = bits_of(payload_format, 61, 2) > 1;
  const bool has_vectors = bits_of(payload_format, 0, 16) > 0 || bits_of(payload_format, 55, 1) > 0;
  if (!(is_float || is_integer) || is_polar || has_vectors || item_bits_ > field_bits_ ||
      field_bits_ > 32) {
    throw BadInput(concat("has the VITA 49 payload format 0x", std::hex, payload_format,
                          ", which is not one channel of signed integers of up to 16 bits or of "
                          "32-bit floats"),
                   SourceState::unsupported);
  }
  if (is_float) {
    format_ = is_complex_ ? SampleFormat::cf32le : SampleFormat::f32be;
  } else if (!is_complex_) {
    format_ = SampleFormat::i16be;
  } else if (field_bits_ == 8 && item_bits_ == 8) {
    format_ = SampleFormat::ci8;
  }
}

std::span<const std::byte> Unpacker::unpack(const Packet& packet) {
  const std::span<const std::byte> payload = packet.payload;
  const std::size_t bits = 8 * payload.size() - (payload.empty() ? 0 : packet.pad_bits);
  const std::size_t in_word = 32 / field_bits_;
  std::size_t items =
      is_link_efficient_ ? bits / field_bits_ : bits / 32 * in_word + bits % 32 / field_bits_;
  if (is_complex_) items -= items % 2;

  if (format_ == SampleFormat::cf32le) {
    unpacked_.resize(4 * items);
    for (std::size_t at = 0; at < unpacked_.size(); ++at) unpacked_[at] = payload[at ^ 3];
    return unpacked_;
  }
  if (format_ == SampleFormat::ci8 || (item_bits_ == field_bits_ && item_bits_ % 16 == 0)) {
    return payload.first(items * item_bits_ / 8);
  }
  unpacked_.resize(2 * items);
  for (std::size_t i = 0; i < items; ++i) {
    const std::size_t bit =
        is_link_efficient_ ? i * field_bits_ : i / in_word * 32 + i % in_word * field_bits_;
    const int item = item_at(payload, bit, item_bits_);
    unpacked_[2 * i] = static_cast<std::byte>(item >> 8);
    unpacked_[2 * i + 1] = static_cast<std::byte>(item);
  }
  return unpacked_;
}

}  // namespace penstock::vita49
