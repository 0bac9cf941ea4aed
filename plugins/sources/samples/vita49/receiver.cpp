#include "plugins/sources/samples/vita49/receiver.hpp"

#include <algorithm>
#include <limits>

#include "pipeline/api/clock.hpp"
#include "plugins/sources/samples/bad_input.hpp"
#include "plugins/sources/samples/udp_socket.hpp"
#include "plugins/sources/samples/vita49/stream.hpp"

namespace penstock::vita49 {
namespace {

class Receiver final : public Source {
 public:
  Receiver(const Setting& params, SampleOptions options)
      : options_(std::move(options)),
        uri_(params["uri"].text()),
        address_(params),
        stall_timeout_s_(params["stall_timeout_s"].real()),
        timeline_(params) {
    timeline_.set_live();
  }

  void run(Ingest& ingest, std::stop_token stop) override {
    ingest.set_live();
    UdpSocket socket(address_, 0);
    log(LogLevel::info, "source \"", ingest.info().name, "\": listening on ", socket.describe());
    SampleOutput output(options_, uri_, ingest, timeline_, stop);
    try {
      listen(socket, output);
    } catch (const BadInput& error) {
      output.end();
      throw SourceError(error.state, concat(uri_, ' ', error.what()));
    }
  }

 private:
  void listen(UdpSocket& socket, SampleOutput& output) const {
    const Waiter waiter(output.stop());
    const std::int64_t stall_ns = to_ns(stall_timeout_s_);
    Stream stream(output, true);
    std::int64_t stall_at_ns = steady_ns() + stall_ns;
    std::uint32_t drops = 0;
    while (output.is_open()) {
      const std::size_t count = socket.receive();
      const std::int64_t now_ns = steady_ns();
      for (std::size_t index = 0; index < count; ++index) {
        if (const auto more = static_cast<std::int32_t>(socket.drops_before(index) - drops);
            more > 0) {
          drops += more;
          output.ingest().meter().count_fault(PacketFault::socket_overflow, more);
          stream.expect_loss(more);
        }
        if (stream.take(socket.payload(index), now_ns)) stall_at_ns = now_ns + stall_ns;
      }
      if (count == UdpSocket::kBatch) continue;

      const std::int64_t due_ns = stream.tend(now_ns).value_or(now_ns + stall_ns);
      if (now_ns >= stall_at_ns) {
        stall_at_ns = std::numeric_limits<std::int64_t>::max();
        stream.finish();
        report_stall(output.ingest(), stall_timeout_s_);
      }
      waiter.wait(socket.descriptor(), std::min(due_ns, stall_at_ns) - now_ns);
    }
    stream.finish();
  }

  SampleOptions options_;
  std::string uri_;
  UdpAddress address_;
  double stall_timeout_s_;
  Timeline timeline_;
};

}  // namespace

std::unique_ptr<Source> make_receiver(const Setting& params, const SampleOptions& options) {
  return std::make_unique<Receiver>(params, options);
}

}  // namespace penstock::vita49
