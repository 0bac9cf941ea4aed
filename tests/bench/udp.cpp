// The UDP source on loopback.

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <system_error>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "tests/bench/benchmarks.hpp"
#include "tests/bench/harness/load.hpp"
#include "tests/plugins/make_plugin.hpp"

namespace penstock::bench {
namespace {

constexpr std::uint32_t kBlock = 4096;

/// Sends counted datagrams to a port on loopback that was free when it was made.
class Sender {
 public:
  explicit Sender(std::size_t payload_bytes) : payload_(payload_bytes, std::byte{0x3c}) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    const int probe = socket(AF_INET, SOCK_DGRAM, 0);
    const bool works = bind(probe, generic, size) == 0 && getsockname(probe, generic, &size) == 0 &&
                       connect(socket_, generic, size) == 0;
    close(probe);
    if (!works) throw std::system_error(errno, std::generic_category(), "opening a UDP socket");
    port = ntohs(address.sin_port);
  }
  Sender(const Sender&) = delete;
  Sender& operator=(const Sender&) = delete;
  ~Sender() { close(socket_); }

  /// Returns the rate that it reached, which is lower if one core cannot send that fast.
  double send_for(double seconds, double packets_per_s) {
    const std::int64_t start_ns = steady_ns();
    const std::uint32_t first = sent;
    double elapsed_s = 0;
    for (; elapsed_s < seconds; elapsed_s = to_seconds(steady_ns() - start_ns)) {
      if (sent - first <= elapsed_s * packets_per_s) send_burst();
    }
    return (sent - first) / elapsed_s;
  }

  std::uint16_t port = 0;
  std::uint32_t sent = 0;

 private:
  /// A whole number of blocks, for any payload that is a power of two from 1 KiB up.
  void send_burst() {
    constexpr unsigned kBurst = 32;
    std::array<std::uint32_t, kBurst> counters{};
    std::array<std::array<iovec, 2>, kBurst> parts{};
    std::array<mmsghdr, kBurst> messages{};
    for (unsigned k = 0; k < kBurst; ++k) {
      counters[k] = htonl(sent + k);
      parts[k] = {{{&counters[k], sizeof counters[k]}, {payload_.data(), payload_.size()}}};
      messages[k].msg_hdr = {.msg_iov = parts[k].data(), .msg_iovlen = 2};
    }
    sent += std::max(0, sendmmsg(socket_, messages.data(), kBurst, 0));
  }

  int socket_ = socket(AF_INET, SOCK_DGRAM, 0);
  std::vector<std::byte> payload_;
};

/// One source with default settings, into `signal_stats`. Gives the rate sent, or 0 after any loss.
double send_without_loss(const Context& context, Pipeline& pipeline, std::size_t payload_bytes,
                         double packets_per_s) {
  Sender sender(payload_bytes);
  const auto source = make_plugin(
      context.registry.sources().at("samples"),
      {{"uri", concat("udp://127.0.0.1:", sender.port)},
       {"format", "f32le"},
       {"rate_hz", 1e6},
       {"header_bytes", 4},
       {"counter", Setting::Table{{"offset", 0}, {"format", "u32be"}, {"counts", "packets"}}}});
  const auto ingest = pipeline.attach({.info = {.name = "udp"}});
  const std::stop_source stop;
  auto running = std::async(std::launch::async, [&] { source->run(*ingest, stop.get_token()); });
  sleep_s(0.02);
  sender.send_for(0.02, 10'000);  // The first block binds the source, which allocates.
  const double rate = sender.send_for(0.3, packets_per_s);
  sleep_s(0.05);
  stop.request_stop();
  running.get();
  ingest->detach(SourceState::ended, "");
  wait_until([&] { return ingest->is_retired(); }, steady_ns() + kDrainLimitNs,
             "the UDP source did not drain");
  const SourceStats stats = ingest->stats();
  const bool is_whole = stats.missing == 0 &&
                        stats.processed == sender.sent * payload_bytes / (kBlock * sizeof(float));
  return is_whole ? rate : 0;
}

}  // namespace

Figures udp(const Context& context) {
  Runtime runtime({});
  Pipeline& pipeline = runtime.add_pipeline(
      {.name = "udp"},
      test::build_graph(context.registry, {.kind = Kind::samples, .block = kBlock},
                        {{"signal_stats"}}),
      context.device);
  std::map<std::string, Trial> trials;
  for (const std::size_t payload_bytes : {1024, 8192}) {
    trials[concat("payload_", payload_bytes)] = [&, payload_bytes]() -> Figures {
      // As fast as one core sends, then ever slower until nothing is lost.
      double rate = send_without_loss(context, pipeline, payload_bytes, 1e9);
      const bool sender_is_limit = rate > 0;
      for (double tried = 500'000; rate == 0 && tried > 1000; tried *= 0.8) {
        rate = send_without_loss(context, pipeline, payload_bytes, tried);
      }
      return {{"packets_per_s", rate},
              {"gbit_per_s", rate * static_cast<double>(payload_bytes) * 8e-9},
              {"sender_is_limit", sender_is_limit ? 1 : 0}};
    };
  }
  Figures figures;
  for (const auto& [name, own] : interleave(context, trials)) {
    for (const auto& [figure, value] : own) figures[concat(name, '.', figure)] = value;
  }
  return figures;
}

}  // namespace penstock::bench
