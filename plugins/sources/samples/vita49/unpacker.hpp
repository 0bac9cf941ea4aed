#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "pipeline/api/item.hpp"
#include "plugins/sources/samples/vita49/packet.hpp"

namespace penstock::vita49 {

/// Turns the payloads of data packets into samples that the device can read, as raw counts.
class Unpacker {
 public:
  /// The payload format of 16-bit I and Q, which is the most common.
  static constexpr std::uint64_t kComplex16 = 0xa00003cf'00000000;

  /// Takes that field of a context packet. Throws `BadInput` for a format that it cannot read.
  explicit Unpacker(std::uint64_t payload_format);

  SampleFormat format() const { return format_; }
  /// Whole samples, which last as long as the packet and until the next call.
  std::span<const std::byte> unpack(const Packet& packet);

 private:
  bool is_link_efficient_;  ///< Fields run on across the ends of words.
  bool is_complex_;
  unsigned field_bits_;
  unsigned item_bits_;  ///< The value is in the field's highest bits.
  SampleFormat format_ = SampleFormat::ci16be;
  std::vector<std::byte> unpacked_;
};

}  // namespace penstock::vita49
