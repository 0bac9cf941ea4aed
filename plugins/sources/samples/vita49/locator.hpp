#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "plugins/sources/samples/vita49/packet.hpp"

namespace penstock::vita49 {

/// Finds where a data packet's first sample lies in its stream, from the packet before.
///
/// A packet's count wraps at 16, so it cannot measure a long loss. Its timestamp can, but some
/// senders take that from a clock that jitters. So timestamps that have shown themselves exact are
/// followed to the sample, and others only tell how often the count has wrapped.
class Locator {
 public:
  explicit Locator(double rate_hz) : rate_hz_(rate_hz) {}

  /// The first packet lies at 0. The result wraps.
  std::uint64_t locate(const Packet& packet, std::size_t samples);

  /// Whether the last packet's timestamp could tell the length of a loss.
  bool has_time() const;
  /// The rate by the timestamps, once they have shown that it is far from the given one.
  std::optional<double> other_rate_hz() const;

 private:
  struct Seen {
    std::uint64_t position = 0;
    std::size_t samples = 0;
    unsigned count = 0;
    Timestamp time;
  };

  std::optional<double> samples_until(const Timestamp& time) const;
  std::int64_t distance_to(const Packet& packet);

  double rate_hz_;
  std::optional<Seen> last_;
  // Of the pairs of packets whose counts follow each other.
  std::uint64_t pairs_ = 0;
  std::uint64_t far_pairs_ = 0;  ///< Those whose timestamps are off by over a fifth.
  double samples_by_count_ = 0;
  double samples_by_time_ = 0;
  bool jitters_ = false;
  bool repeats_time_ = false;  ///< As a sender does that has no clock, or a coarse one.
};

}  // namespace penstock::vita49
