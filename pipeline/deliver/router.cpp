#include "pipeline/deliver/router.hpp"

#include <algorithm>

namespace penstock {
namespace {

bool ends_with_frame_of(const RecordBatch& batch, const Record& record) {
  if (batch.records.empty()) return false;
  const Record& last = batch.records.back();
  return last.frame && last.source == record.source && last.seq == record.seq;
}

/// A file's record is numbered by its item and stage, and not by counting, so that each reading
/// gives it the same id, whichever other stages the sinks read. Saved marks rely on this layout.
void give_id(Record& record, SourcePort& source, int stage, HealthPlace place) {
  constexpr int kPlaceShift = 15;
  constexpr int kStageShift = 17;
  constexpr int kSeqShift = 24;
  static_assert(kMaxStages + 1 <= 1U << (kSeqShift - kStageShift));
  const FileProgress* file = source.info().progress.get();
  if (file && place != HealthPlace::apart && !source.leaves_hole()) record.series = file->series();
  if (record.series == 0) {
    record.number = source.delivered.records++;
    return;
  }
  const std::uint64_t least = record.seq << kSeqShift |
                              static_cast<std::uint64_t>(stage + 1) << kStageShift |
                              static_cast<std::uint64_t>(place) << kPlaceShift;
  record.number = std::max(least, source.delivered.next_file_number);
  source.delivered.next_file_number = record.number + 1;
}

/// Until a source retires, each sink that takes leave of it gets a hold on its file.
RecordBatch::KeptSource kept_for(SinkRunner& sink, const std::shared_ptr<SourcePort>& source,
                                 bool has_ended) {
  FileProgress* file = source->info().progress.get();
  if (source->is_retired() || sink.options().is_watcher) file = nullptr;
  if (file) sink.hold(*file);
  return {.handle = source, .has_ended = has_ended, .held_file = file};
}

}  // namespace

bool Router::refresh() {
  if (!current_.is_newer_than(feeds_)) return false;
  Feeds::Taken next = current_.subscribe();
  for (Route& route : routes_) {
    if (std::ranges::count(*next.list, route.feed->sink, &SinkFeed::sink) == 0) part_with(route);
  }
  routes_.clear();
  for (auto& readers : readers_) readers.clear();
  wants_frames_ = false;
  pages_.close_all();
  Feeds::unsubscribe(std::exchange(feeds_, std::move(next)));
  routes_.reserve(feeds_.list->size());
  takers_.reserve(feeds_.list->size());
  for (const SinkFeed& feed : *feeds_.list) {
    const SinkOptions& options = feed.sink->options();
    routes_.push_back({&feed, RecordBatch(options.queue_bytes)});
    for (int stage = kHealth; stage < std::ssize(plan_.graph.nodes); ++stage) {
      const std::string name(stage == kHealth ? kHealthStage : plan_.graph.node(stage).name);
      if (!options.is_watcher && !feed.inputs.contains({plan_.options.name, name})) continue;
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
  for (const auto& source : intake_.sources()) {
    route.staged.sources.push_back(kept_for(*route.feed->sink, source, stays));
  }
  route.feed->sink->submit(route.staged);
}

void Router::add(SourcePort& source, int stage, const Item& item, const FrameFormat* format,
                 Value data, HealthPlace place) {
  const std::int64_t pts_ns = pts_of(data, item);
  Record record{.source = &source.info(),
                .stage = stage == kHealth ? kHealthStage : source.delivered.stage_names[stage],
                .seq = item.seq,
                .pts_ns = pts_ns,
                .time_ns = item.time_ns + (pts_ns - item.pts_ns),
                .data = data,
                .is_live = source.ring.is_live()};
  give_id(record, source, stage, place);
  const auto may_drop = [&](const SinkRunner& sink) {
    return !source.ring.blocks() || sink.options().is_watcher;
  };
  takers_.clear();
  // Sinks that share a bit only keep each other's records in memory for longer.
  std::uint64_t taker_bits = 0;
  for (Route* route : readers_[stage + 1]) {
    const SinkFeed& feed = *route->feed;
    if (feed.accept && !feed.accept(record)) continue;
    if (may_drop(*feed.sink) && !feed.sink->has_room(route->staged)) {
      feed.sink->count_drop(record);
      continue;
    }
    takers_.push_back(route);
    taker_bits |= std::uint64_t{1} << (route - routes_.data()) % 64;
  }
  if (takers_.empty()) return;

  const auto bytes = data.bytes();
  RecordPage& page = pages_.page_for(taker_bits, bytes.size());
  record.data = page.add(bytes);
  for (Route* route : takers_) {
    SinkRunner& sink = *route->feed->sink;
    RecordBatch& staged = route->staged;
    Ref<Frame> frame;
    if (format && !sink.frames().empty()) {
      if (ends_with_frame_of(staged, record)) {
        frame = staged.records.back().frame;
      } else if (may_drop(sink)) {
        frame = sink.frames().lend(item, *format);
      } else {
        frame = make_frame(item, *format);
        ++staged.waiting_frames;
      }
    }
    staged.add(record, page);
    staged.records.back().frame = std::move(frame);
    if (may_drop(sink)) staged.droppable_bytes += sizeof(Record) + bytes.size();
  }
}

void Router::keep(const std::shared_ptr<SourcePort>& source) {
  for (Route& route : routes_) {
    route.staged.sources.push_back(kept_for(*route.feed->sink, source, true));
  }
}

void Router::keep_for_others(const std::shared_ptr<SourcePort>& source, const Feeds& next) {
  const Feeds::Taken theirs = next.take();
  for (Route& route : routes_) {
    if (std::ranges::count(*theirs.list, route.feed->sink, &SinkFeed::sink) > 0) continue;
    SinkRunner& sink = *route.feed->sink;
    route.staged.sources.push_back(kept_for(sink, source, !sink.is_put_out()));
  }
}

void Router::flush() {
  for (Route& route : routes_) route.feed->sink->submit(route.staged);
}

}  // namespace penstock
