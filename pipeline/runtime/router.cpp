#include "pipeline/runtime/router.hpp"

#include <algorithm>

#include "pipeline/device/thread.hpp"

namespace penstock {
namespace {

std::string_view stage_name(const StageGraph& graph, int stage) {
  return stage == Router::kHealth ? kHealthStage : std::string_view(graph.node(stage).name);
}

/// Fetches the `bytes` that will be appended a few records from now.
template <class T>
void claim_ahead(const std::vector<T>& buffer, std::size_t bytes) {
  constexpr std::size_t kAheadBytes = 2048;
  if ((buffer.capacity() - buffer.size()) * sizeof(T) < 2 * kAheadBytes) return;
  claim_lines(reinterpret_cast<const std::byte*>(buffer.data() + buffer.size()) + kAheadBytes,
              std::min(bytes, kAheadBytes));
}

bool ends_with_frame_of(const RecordBatch& batch, const Record& record) {
  if (batch.records.empty()) return false;
  const Record& last = batch.records.back();
  return last.frame && last.source == record.source && last.seq == record.seq;
}

}  // namespace

bool Router::refresh() {
  if (!core_.feeds.is_newer_than(feeds_)) return false;
  routes_.clear();
  for (auto& readers : readers_) readers.clear();
  wants_frames_ = false;
  Feeds::unsubscribe(std::exchange(feeds_, core_.feeds.subscribe()));
  routes_.reserve(feeds_.list->size());
  for (const Feed& feed : *feeds_.list) {
    const SinkOptions& options = feed.sink->options();
    routes_.push_back({&feed, RecordBatch(options.queue_bytes)});
    for (int stage = kHealth; stage < std::ssize(core_.graph.nodes); ++stage) {
      const std::string name(stage_name(core_.graph, stage));
      if (!options.is_watcher && !feed.inputs.contains({core_.options.name, name})) continue;
      readers_[stage + 1].push_back(&routes_.back());
      wants_frames_ = wants_frames_ || !feed.sink->frames().empty();
    }
  }
  return true;
}

void Router::add(SourcePort& source, int stage, const Item& item, const FrameFormat* format,
                 Value data) {
  const Record record{.source = &source.info(),
                      .stage = stage_name(core_.graph, stage),
                      .number = source.delivered.records++,
                      .seq = item.seq,
                      .pts_ns = item.pts_ns,
                      .time_ns = item.time_ns,
                      .data = data};
  for (Route* route : readers_[stage + 1]) {
    const Feed& feed = *route->feed;
    if (feed.accept && !feed.accept(record)) continue;
    SinkRunner& sink = *feed.sink;
    RecordBatch& staged = route->staged;
    const bool may_drop = !source.ring.blocks() || sink.options().is_watcher;
    if (may_drop && !sink.has_room(staged)) {
      sink.count_drop();
      continue;
    }
    Ref<Frame> frame;
    if (format && !sink.frames().empty()) {
      if (ends_with_frame_of(staged, record)) {
        frame = staged.records.back().frame;
      } else if (may_drop) {
        frame = sink.frames().lend(item, *format);
      } else {
        frame = make_frame(item, *format);
        ++staged.waiting_frames;
      }
    }
    staged.records.push_back(record);
    staged.records.back().frame = std::move(frame);
    const auto bytes = data.bytes();
    staged.data.insert(staged.data.end(), bytes.begin(), bytes.end());
    if (may_drop) staged.droppable_bytes += sizeof(Record) + bytes.size();
    // The sink's thread read these buffers last.
    claim_ahead(staged.records, sizeof(Record));
    claim_ahead(staged.data, bytes.size());
  }
}

void Router::keep(const std::shared_ptr<SourcePort>& source) {
  for (Route& route : routes_) route.staged.sources.push_back(source);
}

void Router::flush() {
  for (Route& route : routes_) route.feed->sink->submit(route.staged);
}

}  // namespace penstock
