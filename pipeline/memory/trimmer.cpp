#include "pipeline/memory/trimmer.hpp"

#include <malloc.h>

#include <utility>

#include "pipeline/device/thread.hpp"

namespace penstock {
namespace {

/// Slots go round in order, so none of them is ever idle for long. They are all let go this often,
/// and those that are needed come back from the arena, which fills its fullest chunks first.
constexpr int kPictureTicks = 10;
/// A chunk that nothing has used in this time is not needed.
constexpr int kIdleTicks = 30;

void trim(const std::stop_token& stop, const std::vector<std::shared_ptr<Arena>>& arenas,
          const std::shared_ptr<PicturePool>& pictures, std::int64_t tick_ns) {
  name_this_thread("trimmer");
  bool was_freeing = false;
  for (std::int64_t ticks = 1; sleep_unless(stop, std::chrono::nanoseconds(tick_ns)); ++ticks) {
    if (ticks % kPictureTicks == 0) pictures->release();
    bool is_freeing = false;
    for (const auto& arena : arenas) {
      is_freeing |= arena->free_idle_chunk(steady_ns() - kIdleTicks * tick_ns);
    }
    // The same rush has left the decoders' buffers free in the heap.
    if (std::exchange(was_freeing, is_freeing) && !is_freeing) malloc_trim(0);
  }
}

}  // namespace

Trimmer::Trimmer(std::vector<std::shared_ptr<Arena>> arenas, std::shared_ptr<PicturePool> pictures,
                 std::int64_t tick_ns)
    : thread_(trim, std::move(arenas), std::move(pictures), tick_ns) {}

}  // namespace penstock
