#pragma once

#include <cstdint>

struct CUstream_st;

#ifdef __CUDACC__
#define PENSTOCK_TOY_TWIN __device__
#else
#define PENSTOCK_TOY_TWIN
#endif

namespace penstock::test {

struct ToyResult {
  std::uint32_t value;  ///< The sum of the input's words, plus one.
  std::uint32_t hash;   ///< Of all the source's values so far, in order, if the stage has state.
};

struct ToyEntry {
  const std::uint32_t* input;
  ToyResult* result;
  std::uint32_t* state;
  std::uint32_t words;
  std::uint32_t run;
  std::uint32_t delay_ns;
  bool reset;
  bool faults;
};

struct ToyArgs {
  const ToyEntry* entries;
  const std::uint32_t* count;
  std::uint32_t max_items;
};

constexpr std::uint32_t toy_hash(std::uint32_t hash, std::uint32_t value) {
  return hash * 31 + value;
}

/// Takes one run. The state is read before the delay and written after it, so that two jobs that
/// are not kept in order spoil it.
template <class Delay, class Sum>
PENSTOCK_TOY_TWIN void toy_run(const ToyEntry* first, Delay delay, Sum sum) {
  for (const ToyEntry* entry = first; entry < first + first->run; ++entry) {
    const std::uint32_t before = entry->state && !entry->reset ? *entry->state : 0;
    delay(*entry);
    const std::uint32_t value = sum(*entry) + 1;
    *entry->result = {value, toy_hash(before, value)};
    if (entry->state) *entry->state = entry->result->hash;
  }
}

void toy_cuda(const ToyArgs& args, CUstream_st* stream);

}  // namespace penstock::test
