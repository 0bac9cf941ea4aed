#include "pipeline/deliver/record_batch.hpp"

#include <iterator>
#include <utility>

#include "pipeline/deliver/claim_ahead.hpp"

namespace penstock {
namespace {

using Run = RecordBatch::Run;

template <class T>
void move_to_end(std::vector<T>& from, std::vector<T>& to) {
  to.insert(to.end(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
}

bool ends_at(const std::vector<Run>& runs, const RecordPage& page, std::uint32_t place) {
  if (runs.empty()) return false;
  const Run& last = runs.back();
  return last.page.get() == &page && last.in_page + last.count == place;
}

}  // namespace

RecordBatch::RecordBatch(std::size_t queue_bytes) {
  records.reserve(queue_bytes / sizeof(Record));
  runs.reserve(records.capacity());
}

void RecordBatch::clear() {
  records.clear();
  runs.clear();
  data_bytes = 0;
  sources.clear();
  droppable_bytes = 0;
  waiting_frames = 0;
}

void RecordBatch::take(RecordBatch& later) {
  if (empty()) return std::swap(*this, later);
  for (Run& run : later.runs) {
    if (ends_at(runs, *run.page, run.in_page)) {
      runs.back().count += run.count;
    } else {
      run.in_batch += static_cast<std::uint32_t>(records.size());
      runs.push_back(std::move(run));
    }
  }
  move_to_end(later.records, records);
  move_to_end(later.sources, sources);
  data_bytes += later.data_bytes;
  droppable_bytes += later.droppable_bytes;
  waiting_frames += later.waiting_frames;
}

void RecordBatch::add(const Record& record, RecordPage& page) {
  records.push_back(record);
  claim_ahead(std::as_bytes(
                  std::span(records.data() + records.size(), records.capacity() - records.size())),
              sizeof(Record));
  data_bytes += record.data.bytes().size();
  const std::uint32_t place = page.size() - 1;
  if (!ends_at(runs, page, place)) {
    runs.push_back({Ref<RecordPage>(&page), place, static_cast<std::uint32_t>(records.size() - 1)});
  }
  ++runs.back().count;
}

}  // namespace penstock
