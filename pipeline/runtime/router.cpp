#include "pipeline/runtime/router.hpp"

#include <algorithm>

#include "pipeline/device/thread.hpp"

namespace penstock {
namespace {

template <class Stages>
std::string_view stage_name(const Stages& stages, int stage) {
  return stage == Router::kHealth ? kHealthStage : std::string_view(stages[stage].name);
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
  Feeds::Taken next = core_.feeds.subscribe();
  for (Route& route : routes_) {
    if (std::ranges::count(*next.list, route.feed->sink, &Feed::sink) == 0) part_with(route);
  }
  routes_.clear();
  for (auto& readers : readers_) readers.clear();
  wants_frames_ = false;
  Feeds::unsubscribe(std::exchange(feeds_, std::move(next)));
  routes_.reserve(feeds_.list->size());
  for (const Feed& feed : *feeds_.list) {
    const SinkOptions& options = feed.sink->options();
    routes_.push_back({&feed, RecordBatch(options.queue_bytes)});
    for (int stage = kHealth; stage < std::ssize(core_.graph.nodes); ++stage) {
      const std::string name(stage_name(core_.graph.nodes, stage));
      if (!options.is_watcher && !feed.inputs.contains({core_.options.name, name})) continue;
      readers_[stage + 1].push_back(&routes_.back());
      wants_frames_ = wants_frames_ || !feed.sink->frames().empty();
    }
  }
  return true;
}

/// `keep` will not reach this sink again, but its queue may still point at any of the sources.
/// To a sink that stays they have ended. One that is put out finishes them all when it closes.
void Router::part_with(Route& route) {
  const bool stays = !route.feed->sink->is_put_out();
  {
    const std::lock_guard lock(core_.sources_mutex);
    for (const auto& entry : core_.sources) route.staged.sources.push_back({entry.second, stays});
  }
  route.feed->sink->submit(route.staged);
}

void Router::add(SourcePort& source, int stage, const Item& item, const FrameFormat* format,
                 Value data) {
  // The source's own copy of the name, since a record may wait for longer than its pipeline lasts.
  const Record record{.source = &source.info(),
                      .stage = stage_name(source.info().stages, stage),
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
  for (Route& route : routes_) route.staged.sources.push_back({source, true});
}

void Router::flush() {
  for (Route& route : routes_) route.feed->sink->submit(route.staged);
}

}  // namespace penstock
