#include "pipeline/deliver/record_page.hpp"

#include <algorithm>
#include <bit>
#include <new>

#include "pipeline/api/record_json.hpp"
#include "pipeline/deliver/claim_ahead.hpp"

namespace penstock {
namespace {

/// Some 50 µs of encoding, beside which handing a page to another thread costs little.
constexpr std::size_t kDataBytes = std::size_t{32} << 10;
/// The JSON of most pages fits in one. Only the part that gets used counts as memory.
constexpr std::size_t kSheetBytes = 3 * kDataBytes;
/// How many are in use depends on timing, so they are made for half a sink's queue at a time.
constexpr std::size_t kPagesAtOnce = 256;
constexpr std::size_t kMaxOpenPages = 256;

// These stand in the place of a page's readers.
constexpr std::uint64_t kLarge = 0;
constexpr std::uint64_t kAnyReaders = ~std::uint64_t{0};

}  // namespace

/// The pages that are not lent. The last is the likeliest to be in a cache. Each list has room for
/// all of its kind, so that giving a page back allocates nothing.
struct RecordPage::Shelf {
  void make_usual() {
    std::byte* memory =
        slabs.emplace_back(std::make_unique_for_overwrite<std::byte[]>(kPagesAtOnce * kDataBytes))
            .get();
    usual.reserve(slabs.size() * kPagesAtOnce);
    for (std::size_t index = 0; index < kPagesAtOnce; ++index) {
      usual.push_back(std::make_unique<RecordPage>());
      usual.back()->memory_ = {memory + index * kDataBytes, kDataBytes};
    }
  }

  void make_large() {
    large.reserve(std::bit_ceil(++large_made));
    large.push_back(std::make_unique<RecordPage>());
  }

  std::mutex mutex;
  std::vector<std::unique_ptr<std::byte[]>> slabs;
  std::vector<std::unique_ptr<RecordPage>> usual;
  std::vector<std::unique_ptr<RecordPage>> large;  ///< Each takes one record.
  std::size_t large_made = 0;
};

Value RecordPage::add(std::span<const std::byte> data) {
  std::byte* copy = memory_.data() + used_bytes_;
  std::copy(data.begin(), data.end(), copy);
  used_bytes_ += data.size();
  ++size_;
  claim_ahead(memory_.subspan(used_bytes_), data.size());
  return Value(copy);
}

bool RecordPage::try_encode(std::uint32_t first, std::span<const Record> records) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock) encode(first, records);
  return lock.owns_lock();
}

void RecordPage::give_lines(std::uint32_t first, std::span<Record> records) {
  const std::lock_guard lock(mutex_);
  encode(first, records);
  if (lines_.empty()) return;
  for (Record& record : records) record.json_line = lines_[first++];
}

void RecordPage::encode(std::uint32_t first, std::span<const Record> records) noexcept {
  try {
    lines_.resize(kMaxRecords);
    for (const Record& record : records) {
      std::string_view& line = lines_[first++];
      if (!line.empty()) continue;
      if (const std::size_t bytes = json_room_bytes(record) + 1; bytes > room_.size()) {
        turn_sheet(bytes);
      }
      char* end = write_json(room_.data(), record);
      *end++ = '\n';
      line = {room_.data(), end};
      room_ = room_.subspan(line.size());
    }
  } catch (const std::bad_alloc&) {
    return;  // The sink tries the rest itself, where a failure is logged and counted.
  }
}

void RecordPage::turn_sheet(std::size_t bytes) {
  if (sheets_used_ == sheets_.size()) sheets_.emplace_back();
  Sheet& sheet = sheets_[sheets_used_];
  if (sheet.bytes < bytes) {
    const std::size_t size = bytes > kSheetBytes ? std::bit_ceil(bytes) : kSheetBytes;
    sheet = {std::make_unique_for_overwrite<char[]>(size), size};
  }
  room_ = {sheet.text.get(), sheet.bytes};
  ++sheets_used_;
}

void RecordPage::recycle() noexcept {
  used_bytes_ = size_ = 0;
  lines_.clear();
  sheets_used_ = 0;
  room_ = {};
  // If the pipeline has gone, so does the shelf with its last page, after the lock.
  const std::shared_ptr<Shelf> shelf = std::move(shelf_);
  const std::lock_guard lock(shelf->mutex);
  (own_memory_ ? shelf->large : shelf->usual).emplace_back(this);
}

RecordPages::RecordPages() : shelf_(std::make_shared<RecordPage::Shelf>()) {
  open_.reserve(kMaxOpenPages + 2);
}

RecordPage& RecordPages::page_for(std::uint64_t readers, std::size_t bytes) {
  const auto find = [this](std::uint64_t of) {
    return std::ranges::find(open_, of, &Open::readers);
  };
  // So a large record cuts no other page short.
  if (bytes > kDataBytes) readers = kLarge;
  auto open = find(readers);
  // A page for each record would cost a stuck sink more memory than the others' records do.
  if (open == open_.end() && open_.size() >= kMaxOpenPages && readers != kLarge) {
    readers = kAnyReaders;
    open = find(readers);
  }
  if (open == open_.end()) {
    open = open_.insert(open, {readers, lend(bytes)});
  } else if (readers == kLarge || !open->page->has_room(bytes)) {
    open->page = lend(bytes);
  }
  return *open->page;
}

Ref<RecordPage> RecordPages::lend(std::size_t bytes) {
  const bool is_large = bytes > kDataBytes;
  std::unique_ptr<RecordPage> page;
  {
    const std::lock_guard lock(shelf_->mutex);
    auto& spare = is_large ? shelf_->large : shelf_->usual;
    if (spare.empty()) is_large ? shelf_->make_large() : shelf_->make_usual();
    page = std::move(spare.back());
    spare.pop_back();
  }
  if (page->memory_.size() < bytes) {
    page->own_memory_ = std::make_unique_for_overwrite<std::byte[]>(std::bit_ceil(bytes));
    page->memory_ = {page->own_memory_.get(), std::bit_ceil(bytes)};
  }
  claim_lines(page->memory_.data(), kAheadBytes);
  page->shelf_ = shelf_;
  return Ref<RecordPage>(page.release());
}

}  // namespace penstock
