#include "plugins/sources/samples/udp_receiver.hpp"

#include <algorithm>
#include <optional>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sources/samples/counter_field.hpp"
#include "plugins/sources/samples/rate_check.hpp"
#include "plugins/sources/samples/sequencer.hpp"
#include "plugins/sources/samples/udp_socket.hpp"
#include "plugins/sources/samples/vita49/packet.hpp"

namespace penstock {
namespace {

constexpr int kMaxHeaderBytes = 4096;

struct Protocol {
  Protocol(const Setting& params, const BlockFormat& of_samples)
      : address(params), format(of_samples), stall_timeout_s(params["stall_timeout_s"].real()) {
    if (params["counter"].is_set()) counter.emplace(params["counter"]);
    const std::size_t counter_end = counter ? counter->offset + counter->bytes : 0;
    header_bytes = params["header_bytes"].is_set() ? params["header_bytes"].integer() : counter_end;
    if (header_bytes < counter_end) {
      throw SettingError("header_bytes",
                         concat("must be at least ", counter_end, " to hold the counter"));
    }
  }

  UdpAddress address;
  BlockFormat format;
  double stall_timeout_s;
  std::optional<CounterField> counter;
  std::size_t header_bytes;
};

/// One spell of listening. Each batch is received on the guess that it continues the stream in
/// datagrams of the last size, so that payloads land where their blocks need them. From the first
/// datagram that proves the guess wrong, the rest of the batch is moved aside and copied back.
class Listener final : private Sequencer::Output {
 public:
  Listener(const Protocol& protocol, Ingest& ingest, Timeline& timeline,
           const std::stop_token& stop)
      : protocol_(protocol),
        ingest_(ingest),
        stop_(stop),
        waiter_(stop),
        sample_bytes_(sample_bytes(protocol.format)),
        socket_(protocol.address, protocol.header_bytes),
        blocks_(ingest, timeline, protocol.format, stop),
        rate_check_(protocol.format.rate_hz) {
    if (const auto& counter = protocol.counter) {
      sequencer_.emplace(
          Sequencer::Rules{static_cast<unsigned>(8 * counter->bytes), counter->counts_samples,
                           sample_bytes_, protocol.format.rate_hz},
          static_cast<Output&>(*this));
    }
    log(LogLevel::info, "source \"", ingest.info().name, "\": listening on ", socket_.describe());
  }

  void run() {
    while (!stop_.stop_requested() && blocks_.is_open()) {
      aim();
      const std::size_t count = socket_.receive();
      const std::int64_t now_ns = steady_ns();
      take_batch(count, now_ns);
      if (count < UdpSocket::kBatch) waiter_.wait(socket_.descriptor(), tend(now_ns) - now_ns);
    }
    finish();
  }

 private:
  void aim() {
    const bool can_guess =
        payload_bytes_ <= blocks_.block_bytes() && (!sequencer_ || sequencer_->is_steady());
    std::size_t bytes = can_guess ? payload_bytes_ : 0;
    blocks_.set_slack(bytes == 0 || blocks_.block_bytes() % bytes == 0 ? 0 : bytes);
    for (std::size_t index = 0; index < UdpSocket::kBatch; ++index) {
      const auto place = bytes > 0 ? blocks_.place(index * bytes) : std::span<std::byte>();
      if (place.size() < bytes) bytes = 0;
      socket_.aim(index, place.first(bytes));
    }
  }

  void take_batch(std::size_t count, std::int64_t now_ns) {
    batch_ns_ = now_ns;
    if (count > 0 && !std::exchange(has_heard_, true)) warn_if_vita49();
    std::size_t index = 0;
    for (; index < count && is_as_guessed(index); ++index) take(index, now_ns);
    for (std::size_t rest = index; rest < count; ++rest)
      ingest_.meter().count_copy(socket_.fetch(rest));
    for (; index < count; ++index) take(index, now_ns);
  }

  /// For the very first datagram, which lies in one piece since nothing has been aimed yet.
  void warn_if_vita49() const {
    const auto packet = vita49::Packet::parse(
        {socket_.header(0), protocol_.header_bytes + socket_.payload(0).size()});
    if (!packet || !packet->time.seconds) return;
    log(LogLevel::warn, "source \"", ingest_.info().name,
        "\": its datagrams look like VITA 49, whose context packets a raw format reads as samples; "
        "if they are, set format = \"vita49\"");
  }

  bool is_as_guessed(std::size_t index) {
    if (!socket_.is_on_target(index)) return false;
    return sequencer_ ? sequencer_->is_next(packet(index)) : socket_.drops_before(index) == drops_;
  }

  Sequencer::Packet packet(std::size_t index) const {
    return {protocol_.counter->read(socket_.header(index)), socket_.payload(index)};
  }

  void take(std::size_t index, std::int64_t now_ns) {
    note_drops(socket_.drops_before(index));
    const std::span<const std::byte> payload = socket_.payload(index);
    if (payload.empty() || payload.size() % sample_bytes_ != 0) return refuse(payload.size());
    is_in_vain_ = false;
    if (sequencer_) {
      sequencer_->take(packet(index), now_ns);
    } else {
      deliver(payload);
    }
    // A source that discards all it gets must stall like one that gets nothing.
    if (is_in_vain_) return;
    heard_ns_ = now_ns;
    heard_bytes_ = payload.size();
    is_stalled_ = false;
  }

  void refuse(std::size_t payload_bytes) {
    count(PacketFault::wrong_size);
    if (std::exchange(has_refused_, true)) return;
    log(LogLevel::warn, "source \"", ingest_.info().name, "\": skipped a datagram with ",
        payload_bytes, " bytes behind its header, since a sample has ", sample_bytes_,
        "; if there are more, check header_bytes, format and channels");
  }

  /// `total` may be older than one seen before.
  void note_drops(std::uint32_t total) {
    const auto dropped = static_cast<std::int32_t>(total - drops_);
    if (dropped <= 0) return;
    drops_ = total;
    ingest_.meter().count_fault(PacketFault::socket_overflow, dropped);
    if (sequencer_) return sequencer_->expect_loss(dropped);
    skip(dropped * (payload_bytes_ / sample_bytes_));
  }

  /// With the socket empty: does what has fallen due, and returns when to come back.
  std::int64_t tend(std::int64_t now_ns) {
    const std::size_t samples = heard_bytes_ / sample_bytes_;
    const std::int64_t patience_ns =
        quiet_ns(static_cast<double>(samples) / protocol_.format.rate_hz);
    std::int64_t next_ns = now_ns + to_ns(protocol_.stall_timeout_s);
    const auto is_due = [&](std::int64_t time_ns) {
      if (time_ns > now_ns) next_ns = std::min(next_ns, time_ns);
      return time_ns <= now_ns;
    };
    while (sequencer_) {
      const std::optional<std::int64_t> since_ns = sequencer_->waiting_since_ns();
      if (!since_ns || !is_due(*since_ns + patience_ns)) break;
      sequencer_->give_up();
    }
    if (is_due(heard_ns_ + patience_ns)) {
      blocks_.flush();
      // Otherwise the last drops of a burst would show only with the next datagram.
      const std::uint32_t drops = socket_.drops();
      if (drops != drops_ && !waiter_.wait(socket_.descriptor(), 0)) note_drops(drops);
    }
    if (!is_stalled_ && is_due(heard_ns_ + to_ns(protocol_.stall_timeout_s))) stall();
    return next_ns;
  }

  /// The socket stays open, so that the first datagram after the silence is not missed.
  void stall() {
    finish();
    is_stalled_ = true;
    rate_check_.restart();
    if (!sequencer_) restart();  // Nothing will tell how much is missing.
    report_stall(ingest_, protocol_.stall_timeout_s);
  }

  void finish() {
    if (sequencer_) sequencer_->finish();
    blocks_.flush();
  }

  void deliver(std::span<const std::byte> payload) override {
    is_in_vain_ = is_stalled_ = false;
    payload_bytes_ = payload.size();
    blocks_.append(payload);
    if (const auto rate_hz = rate_check_.add(payload.size() / sample_bytes_, batch_ns_)) {
      log(LogLevel::warn, "source \"", ingest_.info().name,
          "\": ", wrong_rate_text(*rate_hz, protocol_.format.rate_hz),
          "; check rate_hz, format and channels");
    }
  }
  void skip(std::uint64_t samples) override {
    rate_check_.skip(samples);
    blocks_.skip(samples);
  }
  void restart() override {
    rate_check_.restart();
    blocks_.restart();
  }
  void count(PacketFault fault) override {
    ingest_.meter().count_fault(fault, 1);
    is_in_vain_ |= fault < PacketFault::reordered;
    if (fault != PacketFault::stray || std::exchange(has_strayed_, true)) return;
    log(LogLevel::warn, "source \"", ingest_.info().name,
        "\": skipped a datagram whose counter fits nowhere; if there are more, check the "
        "counter's offset and format, and that one sender has the port");
  }

  const Protocol& protocol_;
  Ingest& ingest_;
  std::stop_token stop_;
  Waiter waiter_;
  std::size_t sample_bytes_;
  UdpSocket socket_;
  BlockWriter blocks_;
  RateCheck rate_check_;
  std::optional<Sequencer> sequencer_;

  std::size_t payload_bytes_ = 0;        ///< Of the last datagram delivered.
  std::size_t heard_bytes_ = 0;          ///< Of the last one of use...
  std::int64_t heard_ns_ = steady_ns();  ///< ...and when.
  std::int64_t batch_ns_ = 0;            ///< When the datagrams in hand came.
  std::uint32_t drops_ = 0;
  bool has_heard_ = false;
  bool is_stalled_ = false;
  bool is_in_vain_ = false;  ///< The datagram in hand has led to a discard, and nothing since.
  bool has_refused_ = false;
  bool has_strayed_ = false;
};

class UdpReceiver final : public Source {
 public:
  UdpReceiver(const Setting& params, const BlockFormat& format)
      : protocol_(params, format), timeline_(params) {
    timeline_.set_live();
  }

  void run(Ingest& ingest, std::stop_token stop) override {
    ingest.set_live();
    Listener(protocol_, ingest, timeline_, stop).run();
  }

 private:
  Protocol protocol_;
  Timeline timeline_;
};

}  // namespace

std::vector<Param> udp_params() {
  return {
      Param::integer("header_bytes",
                     "UDP: the bytes before a datagram's samples. By default, up to the end of "
                     "`counter`, or none.")
          .range(0, kMaxHeaderBytes),
      Param::table("counter",
                   "UDP: a counter in the header, which shows what is lost or out of order.",
                   {Param::integer("offset", "Bytes from the start of the datagram.")
                        .range(0, kMaxHeaderBytes - 8)
                        .preset(0),
                    Param::choice("format", "Its width and byte order.",
                                  {"u8", "u16le", "u16be", "u32le", "u32be", "u64le", "u64be"})
                        .preset("u32be"),
                    Param::choice("counts", "Datagrams, all of one size, or samples per channel.",
                                  {"packets", "samples"})
                        .preset("packets")}),
      Param::text("interface",
                  "UDP multicast: the network interface to join the group on, such as eth1. By "
                  "default the routing table decides."),
  };
}

std::unique_ptr<Source> make_udp_receiver(const Setting& params, const BlockFormat& format) {
  return std::make_unique<UdpReceiver>(params, format);
}

}  // namespace penstock
