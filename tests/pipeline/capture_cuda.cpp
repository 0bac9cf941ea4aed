// What other users of the GPU's context may do to a capture.

#include <thread>

#include "pipeline/device/doorbell.hpp"
#include "pipeline/device/handles_cuda.hpp"
#include "pipeline/memory/arena.hpp"
#include "tests/support/harness.hpp"

namespace penstock::test {
namespace {

class Capture : public OnDevice {
 protected:
  /// Whether a graph does its work, if `meanwhile` happens as it is captured.
  bool works(const std::function<void()>& meanwhile) {
    const auto arena =
        std::make_shared<Arena>(device, MemoryKind::pinned, std::make_shared<Budget>());
    const Block block = arena->take(sizeof(std::int64_t));
    auto* time_ns = block.as<std::int64_t>();
    *time_ns = 0;
    Doorbell bell;
    const auto stream = device->make_stream(Priority::normal, bell);
    const auto graph = stream->capture([&] {
      meanwhile();
      stream->stamp(time_ns);
    });
    stream->launch(*graph);
    stream->synchronize();
    stream->check();
    return *time_ns != 0;
  }
};

TEST_P(Capture, OutlastsAnotherThreadsWaitForTheWholeDevice) {
  bool has_waited = false;
  EXPECT_TRUE(works([&] {
    if (!std::exchange(has_waited, true)) std::thread(cudaDeviceSynchronize).join();
  }));
}

TEST_P(Capture, IsNotBlamedForAnEarlierError) {
  EXPECT_THROW(check_cuda(cudaSetDevice(-1), "planting an error"), DeviceError);
  EXPECT_TRUE(works([] {}));
}

INSTANTIATE_TEST_SUITE_P(, Capture, ::testing::Values("Cuda"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace penstock::test
