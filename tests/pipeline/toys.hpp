#pragma once

#include <atomic>
#include <cstdint>

#include "tests/pipeline/toy_kernel.hpp"
#include "tests/support/harness.hpp"

// Stages that do next to nothing, slowly, to bring the runtime's faults out.
//
// `toy` gives a ToyResult as a record, and has found something if the value is even. `toy_tensor`
// leaves it on the device. Their parameters are in toys.cpp. `tally` is a host stage that sums the
// values it reads, and gives the total once more at the end.

namespace penstock::test {

const Registry& toys();

/// How many items have been prepared for stages that have a `when`.
inline std::atomic<std::uint64_t> gated_items_prepared{0};

/// While it is set, the `enqueue` of a stage with `enqueue_waits` does not return.
inline std::atomic<bool> enqueues_held{false};

/// While it is set, a `tally` with `waits` does not return.
inline std::atomic<bool> tallies_held{false};
inline std::atomic<std::uint64_t> items_tallied{0};

inline const Shape kToySamples{.kind = Kind::samples, .block = 64};
inline const Shape kToyVideo{.kind = Kind::video};
inline constexpr BlockFormat kToyBlock{.rate_hz = 1000};

/// Commits an item of `words` words whose sum is `sum`, as samples or, for video, a grey frame.
bool feed_sum(Ingest& source, std::uint32_t sum, std::uint32_t words = 1, std::int64_t pts_ns = 0,
              bool is_damaged = false);

std::uint32_t value_of(const Kept& record, std::string_view field = "value");

}  // namespace penstock::test
