#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "pipeline/api/item.hpp"
#include "pipeline/memory/arena.hpp"
#include "pipeline/plan/binding.hpp"
#include "pipeline/plan/job_trace.hpp"

namespace penstock {

class SourcePort;

/// The items that go through a pipeline together. Jobs are made at start-up and go round: the
/// dispatcher fills one and has it until its lane is done, then the delivery thread empties it.
/// Results land in the job, not the lane, so the lane need not wait for that.
struct Job {
  static constexpr std::uint32_t kSkipped = ~std::uint32_t{0};

  struct Member {
    Item item;
    const std::byte* input = nullptr;  ///< Where the device reads it.
    std::uint64_t overdue_stages = 0;  ///< A bit for each gated stage that must run regardless.
    std::uint64_t fresh_stages = 0;    ///< And for each that a reload has made start afresh.
    bool reset = false;
    bool after_gap = false;
    bool skips_all = false;  ///< It is damaged, so no device stage runs over it.
  };

  /// Consecutive items of one source. A job has at most one run of each.
  struct Run {
    SourcePort* source = nullptr;  ///< It does not retire before its runs are delivered.
    std::shared_ptr<Binding> binding;
    std::uint64_t ticket = 0;  ///< How many items had been taken from the source before.
    std::uint32_t first = 0;
    std::uint32_t count = 0;
    bool delivered = false;
  };

  /// A row of a segment whose rows are objects.
  struct ObjectRow {
    std::uint32_t item = 0;
    std::uint32_t object = 0;  ///< Its place in the item's record.
    Box box;
  };

  /// The rows of such a segment, by item and then by object.
  struct ObjectRows {
    std::vector<ObjectRow> rows;
    std::vector<std::uint32_t> left_out;  ///< By item: how many more wanted a row.
  };

  /// Where the vectors below start. It never changes, so it can be read before they are fetched.
  alignas(64) std::array<const void*, 8> first_lines{};

  std::vector<Member> items;
  std::vector<Run> runs;
  /// By segment, then by item: its first row among those that the segment ran over, or `kSkipped`.
  std::vector<std::vector<std::uint32_t>> rows;
  std::vector<ObjectRows> objects;  ///< By segment.
  Block results;
  std::uint64_t failed_stages = 0;  ///< A bit for each.
  std::string failure;
  bool lost = false;  ///< It never ran, or the device failed under it.

  std::uint64_t serial = 0;
  std::uint32_t lane = 0;
  bool stolen = false;
  bool is_alone = false;  ///< No other was on the device, and no item left waiting.
  bool times_stages = false;
  std::int64_t ready_ns = 0;
  std::int64_t launched_ns = 0;
  std::int64_t seen_ns = 0;  ///< When the dispatcher saw it complete.
  std::vector<Span> spans;   ///< On the device's clock, until the timeline has had them.
};

/// The bytes that an item takes in a lane's input buffer.
inline std::size_t upload_bytes(const Item& item) {
  return item.on_device ? 0 : round_up(item.bytes, kMemoryAlign);
}

/// What a job that is being filled can still take.
struct Room {
  std::uint32_t items = 0;
  std::uint32_t rows = 0;
  std::size_t bytes = 0;

  /// A job's first item is taken whatever its size.
  bool claim(const Item& item, std::uint32_t item_rows, bool is_first) {
    const std::size_t item_bytes = upload_bytes(item);
    if (!is_first && (items == 0 || item_rows > rows || item_bytes > bytes)) return false;
    --items;
    rows -= item_rows;
    bytes -= std::min(bytes, item_bytes);
    return true;
  }
};

}  // namespace penstock
