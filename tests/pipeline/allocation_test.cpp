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
  return thread == "dispatcher" || thread == "delivery" || thread == "lane" || thread == "encoder";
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

TEST_P(SteadyState, AllocatesNothingForJsonEither) {
  std::atomic<bool> is_stuck{false};
  auto sink = std::make_unique<LambdaSink>([&](const Record&) { is_stuck.wait(true); });
  sink->takes_json = true;
  Harness harness(device);
  harness.runtime().add_sink({.name = "json", .inputs = {{"p", "toy"}}}, std::move(sink));
  harness.add_pipeline(toys(), kToySamples, {{"toy"}}, {.lanes = 4, .max_batch = 4});
  const auto source = harness.attach("caf\xc3\xa9 \"1\"");
  // The sink falls behind by all of them, so that pages pile up and the pool has work.
  const auto count_while_feeding = [&](std::uint32_t items) {
    allocations = 0;
    is_counting = is_stuck = true;
    for (std::uint32_t k = 0; k < items; ++k) feed_sum(*source, k);
    EXPECT_TRUE(eventually([&] { return source->stats().in_flight == 0; }));
    is_stuck = false;
    is_stuck.notify_all();
    EXPECT_TRUE(eventually([&] { return harness.runtime().sinks_idle(); }));
    is_counting = false;
    return allocations.load();
  };
  EXPECT_GT(count_while_feeding(6000), 0);
  EXPECT_EQ(count_while_feeding(4000), 0);
}

}  // namespace
}  // namespace penstock::test

#endif
