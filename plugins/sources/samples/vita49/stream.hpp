#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "plugins/sources/samples/rate_check.hpp"
#include "plugins/sources/samples/sample_output.hpp"
#include "plugins/sources/samples/sequencer.hpp"
#include "plugins/sources/samples/vita49/locator.hpp"
#include "plugins/sources/samples/vita49/unpacker.hpp"

namespace penstock::vita49 {

/// Turns datagrams into the blocks of one VITA 49 stream, in order and with exact gaps. Data
/// packets wait until a context packet has said how to read them. It reads no clock and no socket,
/// belongs to the source's thread, and throws `BadInput`.
class Stream final : private Sequencer::Output {
 public:
  /// `output` outlives it. Only of live input is the pace of arrival compared with the rate.
  Stream(SampleOutput& output, bool is_live);

  /// Looks for context ahead of `take`, in input that can be read twice. True once it has enough.
  bool preview(std::span<const std::byte> datagram);
  /// No context is to be expected. With `rate_hz`, the samples are then read as 16-bit I and Q.
  void stop_waiting();

  /// Returns whether the datagram gave samples, or will.
  bool take(std::span<const std::byte> datagram, std::int64_t now_ns);
  /// So many datagrams are known to be lost.
  void expect_loss(std::uint64_t packets);
  /// With no datagram in hand: gives up what is overdue. Returns when to call again, if at all.
  std::optional<std::int64_t> tend(std::int64_t now_ns);
  /// The input has stopped, for a while or for good: nothing that can be read is left waiting.
  void finish();

  bool has_seen_data() const { return has_seen_data_; }
  bool has_begun() const { return series_.has_value(); }

 private:
  /// What lasts as long as a format.
  struct Series {
    Context context;
    Unpacker unpacker;
    BlockWriter& blocks;
    Locator locator;
    Sequencer sequencer;
    RateCheck rate_check;
  };

  struct Early {
    std::vector<std::byte> datagram;
    std::int64_t arrival_ns = 0;
  };

  bool is_ours(const Packet& packet);
  void take_context(const Packet& packet);
  bool knows_enough() const;
  void keep_early(std::span<const std::byte> datagram);
  void begin();
  bool take_data(const Packet& packet, std::int64_t arrival_ns);

  void deliver(std::span<const std::byte> payload) override;
  void skip(std::uint64_t samples) override;
  void restart() override;
  void count(PacketFault fault) override;

  SampleOutput& output_;
  bool is_live_;
  std::optional<std::uint32_t> stream_id_;
  Context context_;
  std::optional<Series> series_;
  std::deque<Early> early_;
  std::size_t early_bytes_ = 0;
  std::optional<std::int64_t> first_early_ns_;
  std::int64_t now_ns_ = 0;
  std::int64_t heard_ns_ = 0;  ///< When the last data packet came...
  double packet_s_ = 0;        ///< ...and how long its signal is.
  bool has_seen_data_ = false;
  bool has_stopped_waiting_ = false;
  // Each is logged once.
  bool has_met_other_stream_ = false;
  bool has_met_other_protocol_ = false;
  bool has_doubted_rate_ = false;
};

}  // namespace penstock::vita49
