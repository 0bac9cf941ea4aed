#include "plugins/sources/samples/vita49/stream.hpp"

#include <algorithm>
#include <utility>

#include "pipeline/api/clock.hpp"

namespace penstock::vita49 {
namespace {

/// DIFI sends context at least once a second.
constexpr std::int64_t kContextWaitNs = 3 * kNsPerSecond;

}  // namespace

Stream::Stream(SampleOutput& output, bool is_live)
    : output_(output), is_live_(is_live), stream_id_(output.options().stream_id) {}

bool Stream::preview(std::span<const std::byte> datagram) {
  const std::optional<Packet> packet = Packet::parse(datagram);
  if (!packet) return false;
  if (packet->type == Packet::Type::data && !stream_id_) stream_id_ = packet->stream_id;
  if (packet->type == Packet::Type::context) take_context(*packet);
  return context_.rate_hz && context_.payload_format;
}

bool Stream::take(std::span<const std::byte> datagram, std::int64_t now_ns) {
  now_ns_ = now_ns;
  const std::optional<Packet> packet = Packet::parse(datagram);
  if (!packet && is_live_) {  // A capture may hold any traffic.
    count(PacketFault::wrong_size);
    if (!std::exchange(has_met_other_protocol_, true)) {
      output_.tell(LogLevel::warn, concat("got a datagram of ", datagram.size(),
                                          " bytes that is no VITA 49 packet, and skipped it"));
    }
  }
  if (!packet || packet->type == Packet::Type::other) return false;
  if (packet->type == Packet::Type::context) {
    take_context(*packet);
    if (knows_enough() && (series_ ? series_->context != context_ : !early_.empty())) begin();
    return false;
  }
  if (!is_ours(*packet)) return false;

  if (!std::exchange(has_seen_data_, true)) {
    const Timestamp& time = packet->time;
    const bool is_dated = time.is_utc && time.counts == Timestamp::Fraction::picoseconds;
    output_.timeline().take_recorded_time(
        is_dated ? *time.seconds * kNsPerSecond +
                       static_cast<std::int64_t>(time.fraction / 1000 % kNsPerSecond)
                 : now_ns);
  }
  if (!series_ && !knows_enough()) {
    keep_early(datagram);
    return series_.has_value();
  }
  if (!series_) begin();
  return take_data(*packet, now_ns);
}

bool Stream::is_ours(const Packet& packet) {
  if (!stream_id_) stream_id_ = packet.stream_id;
  if (packet.stream_id == *stream_id_) return true;
  if (output_.options().stream_id) return false;
  count(PacketFault::stray);
  if (!std::exchange(has_met_other_stream_, true)) {
    output_.tell(LogLevel::warn, concat("has the VITA 49 stream ", packet.stream_id, " beside ",
                                        *stream_id_, ", which is read; stream_id chooses one"));
  }
  return false;
}

void Stream::take_context(const Packet& packet) {
  if (stream_id_ && packet.stream_id != *stream_id_) return;
  if (context_.update(packet)) stream_id_ = packet.stream_id;
}

bool Stream::knows_enough() const {
  const bool has_rate = context_.rate_hz || output_.options().rate_hz;
  return has_rate && (context_.payload_format || has_stopped_waiting_);
}

void Stream::keep_early(std::span<const std::byte> datagram) {
  early_.push_back({{datagram.begin(), datagram.end()}, now_ns_});
  early_bytes_ += datagram.size();
  if (!first_early_ns_) first_early_ns_ = now_ns_;
  // They go to the ring in one burst, which the default ring must be able to hold.
  const std::size_t most_bytes = 64 * std::max<std::size_t>(output_.ingest().block(), 4096);
  while (early_bytes_ > most_bytes) {
    early_bytes_ -= early_.front().datagram.size();
    early_.pop_front();
    count(PacketFault::stray);
  }
  if (now_ns_ - *first_early_ns_ >= kContextWaitNs) stop_waiting();
}

void Stream::stop_waiting() {
  if (std::exchange(has_stopped_waiting_, true) || series_) return;
  if (knows_enough()) {
    if (!early_.empty()) begin();
  } else if (is_live_) {
    output_.tell(LogLevel::warn,
                 "gets VITA 49 data, but no context packet has said its rate; if none will, set "
                 "rate_hz");
  }
}

void Stream::begin() {
  if (!context_.payload_format) {
    output_.tell(LogLevel::warn,
                 "has no VITA 49 context packet that says its payload format, so it is read as "
                 "16-bit I and Q");
  }
  if (series_) series_->sequencer.finish();
  Unpacker unpacker(context_.payload_format.value_or(Unpacker::kComplex16));
  BlockFormat format{.rate_hz = context_.rate_hz.value_or(0), .samples = unpacker.format()};
  if (context_.rf_hz) format.center_hz = *context_.rf_hz + context_.rf_offset_hz;
  format = output_.complete(format);
  const Sequencer::Rules rules{64, true, sample_bytes(format), format.rate_hz};
  series_.reset();
  series_.emplace(Series{context_, std::move(unpacker), output_.begin(format),
                         Locator(format.rate_hz), Sequencer(rules, *this),
                         RateCheck(format.rate_hz)});
  for (const Early& early : std::exchange(early_, {})) {
    take_data(*Packet::parse(early.datagram), early.arrival_ns);
  }
  early_bytes_ = 0;
  series_->rate_check.restart();
}

bool Stream::take_data(const Packet& packet, std::int64_t arrival_ns) {
  const BlockFormat& format = series_->blocks.format();
  const std::span<const std::byte> bytes = series_->unpacker.unpack(packet);
  const std::size_t samples = bytes.size() / sample_bytes(format);
  if (samples == 0) {
    count(PacketFault::wrong_size);
    return false;
  }
  heard_ns_ = arrival_ns;
  packet_s_ = std::min(static_cast<double>(samples) / format.rate_hz, 3600.0);
  series_->sequencer.take({series_->locator.locate(packet, samples), bytes}, arrival_ns);

  const std::optional<double> other_hz = series_->locator.other_rate_hz();
  if (other_hz && !std::exchange(has_doubted_rate_, true)) {
    output_.tell(LogLevel::warn,
                 wrong_rate_text(*other_hz, format.rate_hz) + ", if its timestamps are right");
  }
  return true;
}

void Stream::expect_loss(std::uint64_t packets) {
  if (series_) series_->sequencer.expect_loss(packets);
}

std::optional<std::int64_t> Stream::tend(std::int64_t now_ns) {
  if (!series_ && first_early_ns_ && !has_stopped_waiting_) {
    if (now_ns < *first_early_ns_ + kContextWaitNs) return *first_early_ns_ + kContextWaitNs;
    stop_waiting();
  }
  if (!series_) return std::nullopt;
  const std::int64_t patience_ns = quiet_ns(packet_s_);
  while (const std::optional<std::int64_t> since_ns = series_->sequencer.waiting_since_ns()) {
    if (now_ns < *since_ns + patience_ns) return *since_ns + patience_ns;
    series_->sequencer.give_up();
  }
  if (now_ns < heard_ns_ + patience_ns) return heard_ns_ + patience_ns;
  series_->blocks.flush();
  return std::nullopt;
}

void Stream::finish() {
  if (!series_) return;
  series_->sequencer.finish();
  series_->blocks.flush();
  series_->rate_check.restart();
  // Without timestamps, nothing will tell how much is missing if the stream goes on.
  if (!series_->locator.has_time()) restart();
}

void Stream::deliver(std::span<const std::byte> payload) {
  const BlockFormat& format = series_->blocks.format();
  series_->blocks.append(payload);
  if (!is_live_) return;
  if (const auto hz = series_->rate_check.add(payload.size() / sample_bytes(format), now_ns_)) {
    output_.tell(LogLevel::warn, wrong_rate_text(*hz, format.rate_hz));
  }
}

void Stream::skip(std::uint64_t samples) {
  series_->rate_check.skip(samples);
  series_->blocks.skip(samples);
}

void Stream::restart() {
  series_->rate_check.restart();
  series_->blocks.restart();
}

void Stream::count(PacketFault fault) {
  output_.ingest().meter().count_fault(fault, 1);
  if (fault != PacketFault::sender_restart || is_live_) return;
  // A file's metrics may be gone before anyone reads them.
  output_.tell(LogLevel::warn, "has VITA 49 packets whose times jump; they begin a new series");
}

}  // namespace penstock::vita49
