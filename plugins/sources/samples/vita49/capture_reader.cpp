#include "plugins/sources/samples/vita49/capture_reader.hpp"

#include <pcap/pcap.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <exception>
#include <memory>

#include "pipeline/api/clock.hpp"
#include "plugins/sources/samples/bad_input.hpp"
#include "plugins/sources/samples/vita49/stream.hpp"
#include "plugins/sources/samples/vita49/udp_frames.hpp"

namespace penstock::vita49 {
namespace {

/// A capture's UDP datagrams. libpcap reads through `input`, so a stop ends its wait for a pipe.
class Capture {
 public:
  struct Datagram {
    std::span<const std::byte> payload;  ///< It lasts until the next call.
    std::int64_t time_ns = 0;
  };

  Capture(ByteStream& input, const SampleOutput& output)
      : input_(input),
        output_(output),
        pcap_(open(), &pcap_close),
        frames_(pcap_datalink(pcap_.get())) {}
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;

  /// Nothing at the end, or where the file is damaged.
  std::optional<Datagram> next() {
    constexpr std::int64_t kLatestS = 7'000'000'000;
    pcap_pkthdr* header = nullptr;
    const u_char* bytes = nullptr;
    int status = 0;
    while (output_.is_open() && (status = pcap_next_ex(pcap_.get(), &header, &bytes)) == 1) {
      const auto payload = frames_.payload_in(std::as_bytes(std::span(bytes, header->caplen)));
      has_cut_frames |= header->caplen < header->len;
      if (!payload) continue;
      const std::int64_t seconds = std::clamp<std::int64_t>(header->ts.tv_sec, 0, kLatestS);
      return Datagram{*payload, seconds * kNsPerSecond + header->ts.tv_usec};
    }
    if (failure_) std::rethrow_exception(failure_);
    if (status == PCAP_ERROR) damage = pcap_geterr(pcap_.get());
    return std::nullopt;
  }

  std::string damage;
  bool has_cut_frames = false;

 private:
  pcap_t* open() {
    std::FILE* file = ::fopencookie(this, "r", {.read = read_bytes});
    if (!file) throw std::bad_alloc();
    std::array<char, PCAP_ERRBUF_SIZE> error{};
    pcap_t* pcap =
        pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, error.data());
    if (pcap) return pcap;  // It closes the file.
    std::fclose(file);
    if (failure_) std::rethrow_exception(failure_);
    throw BadInput(concat("is a damaged capture: ", error.data()));
  }

  static ssize_t read_bytes(void* capture, char* room, std::size_t size) {
    Capture& self = *static_cast<Capture*>(capture);
    try {
      while (self.output_.is_open()) {
        const auto bytes = self.input_.read(std::as_writable_bytes(std::span(room, size)));
        if (bytes) return static_cast<ssize_t>(*bytes);
      }
      return 0;
    } catch (...) {
      self.failure_ = std::current_exception();
      return -1;
    }
  }

  ByteStream& input_;
  const SampleOutput& output_;
  std::exception_ptr failure_;  ///< It must not pass through libpcap.
  std::unique_ptr<pcap_t, decltype(&pcap_close)> pcap_;
  UdpFrames frames_;
};

/// Context may come long after the data that it describes.
void look_for_context(ByteStream& input, const SampleOutput& output, Stream& stream) {
  Capture capture(input, output);
  while (const auto datagram = capture.next()) {
    if (stream.preview(datagram->payload)) return;
  }
}

}  // namespace

void read_capture(ByteStream& input, SampleOutput& output) {
  if (!output.options().columns.empty()) throw BadInput("is a capture, which has no columns");
  Stream stream(output, false);
  if (input.is_regular()) {
    look_for_context(input, output, stream);
    stream.stop_waiting();
    input.seek(0);
  }
  Capture capture(input, output);
  while (const auto datagram = capture.next()) stream.take(datagram->payload, datagram->time_ns);
  stream.stop_waiting();
  stream.finish();

  if (!capture.damage.empty()) throw BadInput("is truncated or damaged: " + capture.damage);
  if (stream.has_begun()) return;
  if (stream.has_seen_data()) {
    throw BadInput("has no VITA 49 context packet that says its rate; set rate_hz");
  }
  throw BadInput(
      concat("is a capture with no VITA 49 data packets",
             output.options().stream_id ? " of that stream_id" : "",
             capture.has_cut_frames ? "; its frames are cut, so capture whole ones" : ""),
      SourceState::unsupported);
}

}  // namespace penstock::vita49
