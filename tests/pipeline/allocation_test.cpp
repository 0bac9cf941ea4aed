// Counts the heap allocations of the runtime's own threads. Sanitizers bring their own allocator,
// which this must not replace.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

#include <sys/prctl.h>

#include <cstdlib>

#include "tests/pipeline/toys.hpp"

namespace {

std::atomic<bool> is_counting{false};
std::atomic<std::uint64_t> allocations{0};

bool on_a_runtime_thread() {
  std::array<char, 16> name{};
  prctl(PR_GET_NAME, name.data());
  const std::string_view thread(name.data());
  return thread == "dispatcher" || thread == "delivery" || thread == "lane";
}

}  // namespace

void* operator new(std::size_t bytes) {
  if (is_counting && on_a_runtime_thread()) ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}

[[gnu::noinline]] void operator delete(void* memory) noexcept {
  std::free(memory);
}

[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace penstock::test {
namespace {

using SteadyState = OnDevice;
PENSTOCK_ON_BOTH_DEVICES(SteadyState);

TEST_P(SteadyState, AllocatesNothing) {
  Harness harness(device);
  harness.add_pipeline(toys(), kToySamples,
                       {{"toy", {{"state", true}, {"jitter_us", 50}}, "gate"},
                        {"toy", {{"when", "gate"}}},
                        {"tally"}},
                       {.lanes = 4, .max_batch = 4});
  const std::vector sources{harness.attach("a"), harness.attach("b")};
  const auto count_while_feeding = [&](std::uint32_t items) {
    allocations = 0;
    is_counting = true;
    for (std::uint32_t k = 0; k < items; ++k) feed_sum(*sources[k % 2], k / 2);
    for (const auto& source : sources) {
      EXPECT_TRUE(eventually([&] { return source->stats().in_flight == 0; }));
    }
    is_counting = false;
    return allocations.load();
  };
  EXPECT_GT(count_while_feeding(500), 0) << "the first records make the buffers grow";
  EXPECT_EQ(count_while_feeding(5000), 0);
}

}  // namespace
}  // namespace penstock::test

#endif
