#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

// The packets of VITA 49.0 and 49.2, of which DIFI is a profile.

namespace penstock::vita49 {

struct Timestamp {
  enum class Fraction : std::uint8_t { none, samples, picoseconds, free_running };

  std::optional<std::uint32_t> seconds;
  bool is_utc = false;
  Fraction counts = Fraction::none;
  std::uint64_t fraction = 0;
};

struct Packet {
  enum class Type : std::uint8_t { data, context, other };

  /// Nothing unless the datagram is one whole packet. The result points into it.
  static std::optional<Packet> parse(std::span<const std::byte> datagram);

  Type type = Type::other;
  std::uint32_t stream_id = 0;  ///< 0 if it has none.
  unsigned count = 0;           ///< It wraps at 16.
  Timestamp time;
  std::span<const std::byte> payload;  ///< Whole words of 32 bits.
  unsigned pad_bits = 0;               ///< At the end of that.
};

/// What context packets say of a stream. Each may say only some of it.
struct Context {
  /// Takes over what the packet says. Returns false if that is nothing of use here.
  bool update(const Packet& packet);

  bool operator==(const Context&) const = default;

  std::optional<double> rate_hz;  ///< 1 or more.
  std::optional<double> rf_hz;
  double rf_offset_hz = 0;
  std::optional<std::uint64_t> payload_format;
};

}  // namespace penstock::vita49
