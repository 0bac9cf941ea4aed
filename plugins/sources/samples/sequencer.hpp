#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "pipeline/api/source.hpp"

namespace penstock {

/// Turns packets with a wrapping counter into a stream in order, with exact gaps. It reads no
/// clock and no socket.
///
/// A packet ahead of its turn is *held* until those before it come or are given up. One that fits
/// nowhere in the stream is a *suspect*: a few in a row that fit each other begin a new stream, and
/// any packet of the old one dismisses them. The first few packets are all suspects.
class Sequencer {
 public:
  /// How many later packets may overtake one before it is given up.
  static constexpr std::size_t kWindow = 32;
  /// So many suspects begin a stream.
  static constexpr std::size_t kProof = 4;
  /// A counter that leaps by up to this many packets has lost them, however soon it does so.
  static constexpr std::uint64_t kMaxLeap = 4096;

  struct Rules {
    unsigned counter_bits = 32;
    bool counts_samples = false;  ///< Or else packets, which are then all of one size.
    std::size_t sample_bytes = 1;
    double rate_hz = 1;
  };

  struct Packet {
    std::uint64_t counter = 0;
    std::span<const std::byte> payload;  ///< One or more whole samples.
  };

  class Output {
   public:
    virtual ~Output() = default;

    virtual void deliver(std::span<const std::byte> payload) = 0;
    virtual void skip(std::uint64_t samples) = 0;
    virtual void restart() = 0;
    virtual void count(PacketFault fault) = 0;
  };

  Sequencer(const Rules& rules, Output& output) : rules_(rules), output_(output) {}

  /// Whether a stream runs and nothing waits.
  bool is_steady() const { return started_ && held_.empty() && suspects_.empty(); }
  /// Whether `take` would deliver this packet at once, and nothing else.
  bool is_next(const Packet& packet) const;
  /// Copies the payload if it has to wait.
  void take(const Packet& packet, std::int64_t now_ns);
  /// So many packets are known to be lost, which makes a longer leap believable.
  void expect_loss(std::uint64_t packets) { known_lost_ += packets; }

  /// When the packet came that has waited longest for `give_up`.
  std::optional<std::int64_t> waiting_since_ns() const;
  /// Stops waiting for the packets that should have come before that one.
  void give_up();
  /// The input has stopped: nothing is left waiting.
  void finish();

 private:
  struct Kept {
    Packet packet() const { return {counter, payload}; }

    std::uint64_t counter = 0;
    std::vector<std::byte> payload;
    std::int64_t arrival_ns = 0;
  };

  /// Of a delivered packet, to tell its duplicate from another with the same counter.
  struct Trace {
    std::uint64_t counter = 0;
    std::int64_t steps = 0;
    std::size_t fingerprint = 0;
  };

  /// The short way round.
  std::int64_t distance(std::uint64_t from, std::uint64_t to) const;
  /// By how much a packet of this size moves the counter.
  std::int64_t steps(std::size_t payload_bytes) const;
  bool has_size(const Packet& packet, std::size_t payload_bytes) const;
  double samples_in(double counter_steps) const;

  bool is_believable(std::int64_t leap, std::int64_t now_ns) const;
  /// What a packet behind the stream is, unless it is of another stream.
  std::optional<PacketFault> as_straggler(const Packet& packet, std::int64_t now_ns) const;
  /// Whether the two may be of one stream, and at most so many packets apart.
  bool is_near(const Kept& kept, const Packet& packet, std::uint64_t packets) const;
  bool joins_suspects(const Packet& packet) const;

  void admit(const Packet& packet, std::int64_t now_ns);
  void deliver(const Packet& packet);
  void release_held();
  void skip_to_held();
  void suspect(const Packet& packet, std::int64_t now_ns);
  void dismiss_suspects();
  void begin_stream();

  Rules rules_;
  Output& output_;

  bool started_ = false;
  std::uint64_t first_ = 0;
  std::uint64_t next_ = 0;         ///< The counter that is due; neither wraps.
  std::size_t payload_bytes_ = 0;  ///< Of the last packet delivered.
  std::int64_t admitted_ns_ = 0;
  std::uint64_t known_lost_ = 0;  ///< Since then.
  std::size_t stragglers_ = 0;    ///< Likewise.
  std::vector<Kept> held_;        ///< By counter.
  std::vector<Kept> suspects_;    ///< By arrival.
  std::array<Trace, 256> traces_{};
  std::size_t delivered_ = 0;
};

}  // namespace penstock
