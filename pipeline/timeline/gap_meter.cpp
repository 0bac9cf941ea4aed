#include "pipeline/timeline/gap_meter.hpp"

#include <algorithm>
#include <utility>

#include "pipeline/api/clock.hpp"

namespace penstock {
namespace {

constexpr std::size_t kMaxEdges = std::size_t{1} << 15;

}  // namespace

GapMeter::GapMeter(std::int64_t start_ns) : settled_ns_(start_ns) {
  edges_.reserve(kMaxEdges);
}

void GapMeter::add(std::int64_t ready_ns, std::span<const Span> spans) {
  // Behind one very long job, edges would pile up. Settling early costs only that job's start.
  if (edges_.size() + 2 * spans.size() + 16 > kMaxEdges) settle(spans.front().begin_ns);

  mark(waiting, ready_ns, spans.front().begin_ns);
  std::int64_t busy_from_ns = spans.front().begin_ns;
  std::int64_t busy_to_ns = busy_from_ns;
  for (const Span& span : spans) {
    if (span.kind == Span::Kind::wait) continue;
    if (span.begin_ns > busy_to_ns) {
      mark(busy, busy_from_ns, busy_to_ns);
      mark(part_way, busy_to_ns, span.begin_ns);
      busy_from_ns = span.begin_ns;
    }
    busy_to_ns = span.end_ns;
  }
  mark(busy, busy_from_ns, busy_to_ns);
}

void GapMeter::mark(State state, std::int64_t begin_ns, std::int64_t end_ns) {
  begin_ns = std::max(begin_ns, settled_ns_);
  if (end_ns <= begin_ns) return;
  Stretch& open = open_[state];
  if (open.end_ns > 0 && begin_ns <= open.end_ns && end_ns >= open.begin_ns) {
    open = {std::min(begin_ns, open.begin_ns), std::max(end_ns, open.end_ns)};
    return;
  }
  close(state);
  open = {begin_ns, end_ns};
}

void GapMeter::close(State state) {
  const Stretch open = std::exchange(open_[state], {});
  if (open.end_ns <= open.begin_ns) return;
  edges_.push_back({open.begin_ns, state, 1});
  edges_.push_back({open.end_ns, state, -1});
}

void GapMeter::settle(std::int64_t until_ns) {
  if (until_ns <= settled_ns_) return;
  for (const State state : {busy, part_way, waiting}) close(state);
  std::ranges::sort(edges_, {}, &Edge::time_ns);
  auto edge = edges_.begin();
  for (; edge != edges_.end() && edge->time_ns <= until_ns; ++edge) {
    count_until(edge->time_ns);
    depth_[edge->state] += edge->change;
  }
  edges_.erase(edges_.begin(), edge);
  count_until(until_ns);
}

void GapMeter::count_until(std::int64_t time_ns) {
  const auto state = std::ranges::find_if(depth_, [](int depth) { return depth > 0; });
  total_ns_[state - depth_.begin()].add(time_ns - settled_ns_);
  settled_ns_ = time_ns;
}

TimeSplit GapMeter::read() const {
  const auto seconds = [this](State state) { return to_seconds(total_ns_[state].read()); };
  return {seconds(busy), seconds(part_way), seconds(waiting), seconds(starved)};
}

}  // namespace penstock
