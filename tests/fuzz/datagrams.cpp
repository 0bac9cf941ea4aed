// UDP headers, and the stream that their counters make.

#include <array>
#include <cstring>
#include <optional>

#include "plugins/sources/samples/counter_field.hpp"
#include "plugins/sources/samples/sequencer.hpp"
#include "tests/fuzz/targets.hpp"

namespace penstock::fuzz {
namespace {

/// Each sample is its datagram's counter, so the output shows where a datagram was put.
using Sample = std::uint64_t;

class Audit final : public Sequencer::Output {
 public:
  explicit Audit(const CounterField& field) : field_(field) {}

  void deliver(std::span<const std::byte> payload) override {
    Sample counter = 0;
    std::memcpy(&counter, payload.data(), sizeof counter);
    const std::uint64_t samples = payload.size() / sizeof counter;
    const std::uint64_t step = field_.counts_samples ? 1 : samples;
    if (due_) {
      const unsigned unused_bits = 64 - 8 * static_cast<unsigned>(field_.bytes);
      require((counter - *due_ - skipped_ / step) << unused_bits == 0 && skipped_ % step == 0,
              "a datagram lies where its counter says, behind a gap of the exact length");
    }
    due_ = counter + samples / step;
    skipped_ = 0;
    ++settled;
  }
  void skip(std::uint64_t samples) override {
    require(samples > 0, "no gap is empty");
    skipped_ += samples;
  }
  void restart() override { due_.reset(); }
  void count(PacketFault fault) override { settled += fault < PacketFault::reordered ? 1 : 0; }

  std::size_t settled = 0;

 private:
  CounterField field_;
  std::optional<std::uint64_t> due_;
  std::uint64_t skipped_ = 0;
};

/// A byte for the protocol, then for each datagram a byte for its size and timing, and its header.
bool check(std::string_view input) {
  if (input.empty()) return false;
  const auto next_byte = [&input] {
    const auto byte = static_cast<unsigned char>(input.front());
    input.remove_prefix(1);
    return byte;
  };
  const unsigned protocol = next_byte();
  const std::array formats{"u8", "u16le", "u16be", "u32le", "u32be", "u64le", "u64be"};
  const CounterField field(Setting::Table{{"offset", std::int64_t{protocol >> 7}},
                                          {"format", formats[protocol % 8 % formats.size()]},
                                          {"counts", protocol & 8 ? "samples" : "packets"}});
  Audit audit(field);
  Sequencer sequencer(
      {8 * static_cast<unsigned>(field.bytes), field.counts_samples, sizeof(Sample), 48'000},
      audit);

  std::size_t sent = 0;
  std::int64_t now_ns = 0;
  const std::size_t header_bytes = field.offset + field.bytes;
  for (; input.size() > header_bytes; input.remove_prefix(header_bytes), ++sent) {
    const unsigned how = next_byte();
    now_ns += std::int64_t{1000} << (how >> 4) * 2;
    if (how & 4) sequencer.give_up();
    if (how & 8) sequencer.expect_loss(how);
    const Sample counter = field.read(reinterpret_cast<const std::byte*>(input.data()));
    const std::vector<Sample> payload(1 + how % 4, counter);
    sequencer.take({counter, std::as_bytes(std::span(payload))}, now_ns);
    require(sent + 1 - audit.settled <= Sequencer::kWindow + Sequencer::kProof, "little waits");
  }
  sequencer.finish();
  require(audit.settled == sent, "each datagram is delivered or counted, once");
  return sent >= Sequencer::kProof;
}

std::string stream(char protocol, std::size_t counter_bytes, std::uint64_t first) {
  std::string input(1, protocol);
  for (std::uint64_t counter = first; counter != first + 48; ++counter) {
    input += '\0';
    for (std::size_t i = 0; i < counter_bytes; ++i) input += static_cast<char>(counter >> 8 * i);
  }
  return input;
}

}  // namespace

Target datagrams() {
  return {"datagrams",
          check,
          {stream(0, 1, 240), stream(1, 2, 65'520), stream(3 | 8, 4, 0), stream(5, 8, -20)}};
}

}  // namespace penstock::fuzz
