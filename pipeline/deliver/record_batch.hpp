#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "pipeline/api/record.hpp"
#include "pipeline/deliver/record_page.hpp"

namespace penstock {

/// Records on their way to one sink. Batches trade places rather than being made anew.
struct RecordBatch {
  struct KeptSource {
    std::shared_ptr<const SourceHandle> handle;
    bool has_ended = false;
    FileProgress* held_file = nullptr;  ///< The source's own, if the sink has a hold on it.
  };

  /// Records that follow each other both in the batch and in a page.
  struct Run {
    Ref<RecordPage> page;
    std::uint32_t in_page = 0;  ///< The place of the first there.
    std::uint32_t in_batch = 0;
    std::uint32_t count = 0;
  };

  /// It reserves room for a full queue, of which only what gets used counts as memory.
  explicit RecordBatch(std::size_t queue_bytes);

  std::size_t bytes() const {
    return (records.size() + sources.size()) * sizeof(Record) + data_bytes;
  }
  bool empty() const { return records.empty() && sources.empty(); }
  void clear();
  /// Moves all of `later` to the end of this one.
  void take(RecordBatch& later);

  /// The record's `data` must be the last in `page`.
  void add(const Record& record, RecordPage& page);
  std::span<Record> records_of(const Run& run) {
    return std::span(records).subspan(run.in_batch, run.count);
  }

  std::vector<Record> records;
  std::vector<Run> runs;  ///< The pages in which their `data` lies.
  std::size_t data_bytes = 0;
  /// Those that give this sink no more, kept until the records that point at them are written.
  std::vector<KeptSource> sources;
  std::size_t droppable_bytes = 0;  ///< Of `bytes`, those of sources that do not block.
  std::size_t waiting_frames = 0;   ///< Of sources that do.
};

}  // namespace penstock
