#include "tests/bench/crowd/live_records.hpp"

#include "pipeline/api/clock.hpp"
#include "pipeline/device/thread.hpp"

namespace penstock::bench {
namespace {

/// It holds nothing, since the items outlive the pipeline.
class EmptySlot final : public Slot {
  void recycle() noexcept override { delete this; }
};

}  // namespace

LiveRecords::LiveRecords(Pipeline& pipeline, const std::string& name,
                         const std::vector<DataWriter>& items, double items_per_s,
                         std::uint64_t count)
    : source_(pipeline.attach({.info = {.name = name, .type = "bench"}})) {
  source_->set_live();
  thread_ = std::jthread([this, &items, items_per_s, count](const std::stop_token& stop) {
    name_this_thread("feeder");
    const std::int64_t start_ns = steady_ns();
    for (std::uint64_t index = 0; index < count && !stop.stop_requested(); ++index) {
      const std::int64_t pts_ns = to_ns(static_cast<double>(index) / items_per_s);
      std::this_thread::sleep_for(std::chrono::nanoseconds(start_ns + pts_ns - steady_ns()));
      const std::span<const std::byte> bytes = (*items[index % items.size()].begin()).bytes();
      source_->commit({.slot = Ref<Slot>(new EmptySlot),
                       .data = bytes.data(),
                       .bytes = static_cast<std::uint32_t>(bytes.size()),
                       .pts_ns = pts_ns},
                      RecordsFormat());
    }
  });
}

}  // namespace penstock::bench
