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

}  // namespace

Router::Router(const Core& core) : core_(core), readers_(core.graph.nodes.size() + 1) {
  routes_.reserve(core.sinks.size());
  for (SinkRunner* sink : core.sinks) {
    routes_.push_back({sink, RecordBatch(sink->options().queue_bytes)});
    wants_frames_ = wants_frames_ || !sink->frames().empty();
    for (int stage = kHealth; stage < std::ssize(core.graph.nodes); ++stage) {
      const std::string name(stage_name(core.graph, stage));
      if (sink->options().inputs.contains({core.options.name, name})) {
        readers_[stage + 1].push_back(&routes_.back());
      }
    }
  }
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
    SinkRunner& sink = *route->sink;
    if (sink.options().accept && !sink.options().accept(record)) continue;
    RecordBatch& staged = route->staged;
    const bool may_drop = !source.ring.blocks();
    if (may_drop && !sink.has_room(staged)) {
      sink.count_drop();
      continue;
    }
    staged.records.push_back(record);
    if (format) staged.records.back().frame = sink.frames().lend(item, *format);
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
  for (Route& route : routes_) route.sink->submit(route.staged);
}

}  // namespace penstock
