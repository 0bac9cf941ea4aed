#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "pipeline/api/record.hpp"

namespace penstock {

/// The `data` of some records, and their JSON if any sink wants that, which all their sinks share.
/// The delivery thread adds to it while other threads read and encode what it has already, so
/// nothing in it ever moves. Each record is encoded by the first thread that asks for it.
class RecordPage final : public Counted {
 public:
  /// The delivery thread's.
  std::uint32_t size() const { return size_; }
  /// Likewise. Returns the copy, which lasts as long as a `Ref` to the page.
  Value add(std::span<const std::byte> data);

  // Any thread. `records` are those of this page from the place `first` on.
  /// Encodes those that are not yet. False if another thread is at work on the page.
  bool try_encode(std::uint32_t first, std::span<const Record> records);
  /// The same, but it waits for that thread, and then sets each `json_line`.
  void give_lines(std::uint32_t first, std::span<Record> records);

 private:
  friend class RecordPages;
  struct Shelf;

  static constexpr std::size_t kMaxRecords = 256;

  struct Sheet {
    std::unique_ptr<char[]> text;
    std::size_t bytes = 0;
  };

  bool has_room(std::size_t bytes) const {
    return size_ < kMaxRecords && bytes <= memory_.size() - used_bytes_;
  }
  void recycle() noexcept override;
  // With the lock held.
  void encode(std::uint32_t first, std::span<const Record> records) noexcept;
  void turn_sheet(std::size_t bytes);

  std::shared_ptr<Shelf> shelf_;  ///< While it is lent, since it may outlast its pipeline.
  std::unique_ptr<std::byte[]> own_memory_;  ///< For a large record. Otherwise it is the shelf's.
  std::span<std::byte> memory_;
  std::size_t used_bytes_ = 0;
  std::uint32_t size_ = 0;

  alignas(64) std::mutex mutex_;
  std::vector<Sheet> sheets_;
  std::size_t sheets_used_ = 0;
  std::span<char> room_;                 ///< What is left of the last sheet in use.
  std::vector<std::string_view> lines_;  ///< By place, once any is encoded.
};

/// One pipeline's pages, for its delivery thread. They are used again, and keep their memory.
///
/// Only records that go to the same sinks share a page. So a sink that is stuck keeps no record
/// but its own in memory, and its queue's limit still bounds that.
class RecordPages {
 public:
  RecordPages();

  /// One with room for a record of so many bytes. `readers` has a bit for each sink that gets it.
  /// The page may be let go by the next call, unless a `Ref` has been taken.
  RecordPage& page_for(std::uint64_t readers, std::size_t bytes);
  /// Before those bits change their meaning.
  void close_all() { open_.clear(); }

 private:
  struct Open {
    std::uint64_t readers = 0;
    Ref<RecordPage> page;
  };

  Ref<RecordPage> lend(std::size_t bytes);

  std::shared_ptr<RecordPage::Shelf> shelf_;
  std::vector<Open> open_;
};

}  // namespace penstock
