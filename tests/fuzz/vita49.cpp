// VITA 49 packets, the stream that they make, and the frames of a capture that hold them.

#include <array>
#include <utility>

#include "pipeline/api/clock.hpp"
#include "plugins/sources/samples/bad_input.hpp"
#include "plugins/sources/samples/vita49/stream.hpp"
#include "plugins/sources/samples/vita49/udp_frames.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/plugins/fake_ingest.hpp"

namespace penstock::fuzz {
namespace {

/// Takes a byte for a length, and then so many bytes. They are copied, so that a sanitizer sees a
/// read past their end.
std::vector<std::byte> next_piece(std::string_view& input) {
  const std::string_view piece = input.substr(1, static_cast<unsigned char>(input.front()));
  input.remove_prefix(1 + piece.size());
  const auto bytes = std::as_bytes(std::span(piece));
  return {bytes.begin(), bytes.end()};
}

std::string piece_of(const std::string& hex) {
  return static_cast<char>(hex.size() / 2) + from_hex(hex);
}

bool check_stream(std::string_view input) {
  set_log_handler([](LogLevel /*level*/, std::string_view /*text*/) {});
  const Setting params = Setting::Table{{"format", "vita49"}, {"channels", 1}, {"realtime", false}};
  const SampleOptions options(params);
  FakeIngest ingest;
  ingest.block_samples = 5;
  Timeline timeline(params);
  SampleOutput output(options, "it", ingest, timeline, {});
  vita49::Stream stream(output, true);

  std::size_t payload_bits = 0;
  try {
    for (std::int64_t now_ns = 0; !input.empty(); now_ns += kNsPerSecond / 10) {
      const std::vector<std::byte> datagram = next_piece(input);
      if (const auto packet = vita49::Packet::parse(datagram)) {
        require(packet->payload.size() % 4 == 0 && packet->payload.size() < datagram.size(),
                "a payload is whole words behind a header");
        payload_bits += 8 * packet->payload.size();
      }
      stream.take(datagram, now_ns);
      stream.tend(now_ns);
    }
    stream.finish();
  } catch (const BadInput&) {
    return false;
  }
  std::size_t samples = 0;
  std::int64_t last_pts_ns = 0;
  for (const FakeIngest::Commit& commit : ingest.commits) {
    const auto& format = std::get<BlockFormat>(commit.format);
    require(commit.item.bytes == commit.item.length * sample_bytes(format) && format.rate_hz > 0,
            "a block is whole samples at a rate");
    require(std::exchange(last_pts_ns, commit.item.pts_ns) <= commit.item.pts_ns, "time goes on");
    samples += commit.item.length;
  }
  require(samples <= payload_bits, "no samples are made up");
  return samples > 0;
}

/// Data, then its context, and more data with one packet lost. Each has 10 ms of signal.
std::string stream_of(const std::string& rate, const std::string& payload_format) {
  const auto data = [](char count, const char* picoseconds) {
    return piece_of(concat("18e", count, "000a00000007006a621e000000006553f100", picoseconds,
                           "0123456789abcdef00ff7f80"));
  };
  return data('0', "0000000000000000") +
         piece_of(concat("4000000900000007", "08208000", "00008a4864000000", "00000000", rate,
                         payload_format, "00000000")) +
         data('1', "00000002540be400") + data('2', "00000004a817c800") +
         data('4', "00000009502f9000") + data('5', "0000000ba43b7400");
}

bool check_frames(std::string_view input) {
  if (input.empty()) return false;
  // Ethernet, BSD's loopback, bare IPv4, and Linux's two for any interface.
  constexpr std::array kLinkTypes{1, 0, 228, 113, 276};
  vita49::UdpFrames frames(kLinkTypes[static_cast<unsigned char>(input[0]) % kLinkTypes.size()]);
  input.remove_prefix(1);
  std::size_t given = 0;
  std::size_t found = 0;
  while (!input.empty()) {
    const std::vector<std::byte> frame = next_piece(input);
    given += frame.size();
    if (const auto payload = frames.payload_in(frame)) {
      found += std::vector(payload->begin(), payload->end()).size();
      require(payload->size() + 28 <= given, "a payload lies behind headers of IP and UDP");
    }
  }
  return found > 0;
}

}  // namespace

Target vita49_stream() {
  return {"vita49_stream",
          check_stream,
          {stream_of("12c00000", "a00003cf"), stream_of("19000000", "a00002cb"),
           stream_of("25800000", "a00001c7"), stream_of("12c00000", "0e0007df")}};
}

Target vita49_frames() {
  const std::string vlan = std::string(24, '0') + "810000050800";
  const std::string hosts = "401100007f0000017f000001";
  const std::string udp = "15e015e000100000";
  const std::string payload = "0102030405060708";
  return {"vita49_frames",
          check_frames,
          {'\0' + piece_of(vlan + "4500002400010000" + hosts + udp + payload),
           '\2' + piece_of("4500001c00012000" + hosts + udp) +
               piece_of("4500001c00010001" + hosts + payload),
           '\1' + piece_of("1e0000006000000000101140" + std::string(64, '0') + udp + payload)}};
}

}  // namespace penstock::fuzz
