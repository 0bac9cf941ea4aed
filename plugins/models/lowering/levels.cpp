// A detector joins its levels line by line, and cuDNN cannot write into such a join, since the
// images of one level would no longer follow one another. Rather than copy each level there, the
// steps that read the join are split, and read each level where it lies.

#include <algorithm>
#include <map>
#include <span>

#include "plugins/models/lowering/network.hpp"

namespace penstock::lowering {
namespace {

/// A buffer that is copied whole to some lines of the join.
struct Level {
  int buffer = 0;
  std::int64_t first_line = 0;
  std::int64_t lines = 0;
};

std::optional<Level> level_copied_by(const Step& step, const Network& network) {
  const Map* map = std::get_if<Map>(&step.what);
  if (!map || !map->terms.empty() || step.from.size() != 1) return std::nullopt;
  const View& from = step.from.front();
  const Buffer& part = network.buffers[from.buffer];
  View moved = from;
  moved.buffer = step.to.buffer;
  moved.offset = step.to.offset;
  const bool is_whole = from.offset == 0 && count_of(from.dims) == part.elements() &&
                        part.width == network.buffers[step.to.buffer].width &&
                        step.to.offset % part.width == 0 && moved.is_same(step.to);
  if (!is_whole) return std::nullopt;
  return Level{from.buffer, step.to.offset / part.width, part.lines};
}

/// The one along which a step goes through all the lines of the join, and keeps them apart.
std::optional<int> axis_of_lines(const Step& step, const Buffer& join, int number) {
  const Map* map = std::get_if<Map>(&step.what);
  const bool is_line = std::holds_alternative<kernels::LineArgs>(step.what);
  if (!is_line && (!map || map->pads || map->picked > 0)) return std::nullopt;
  std::optional<int> found;
  for (const View& view : step.from) {
    if (view.buffer != number) continue;
    std::optional<int> own;
    std::int64_t reach = view.offset;
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (view.steps[axis] == join.width && view.dims[axis] == join.lines) {
        own = axis;
      } else {
        reach += (view.dims[axis] - 1) * view.steps[axis];
      }
    }
    const bool mixes_lines = is_line && own == view.rank() - 1;
    if (!own || reach >= join.width || mixes_lines || (found && found != own)) return std::nullopt;
    found = own;
  }
  return found;
}

Step part_of(Step step, int join, int axis, const Level& level) {
  step.to = step.to.sliced(axis, level.first_line, level.lines);
  // A line's weights are not by line.
  const std::size_t operands = std::holds_alternative<Map>(step.what) ? step.from.size() : 1;
  for (View& view : std::span(step.from).first(operands)) {
    const bool is_join = view.buffer == join;
    view = view.sliced(axis, is_join ? 0 : level.first_line, level.lines);
    if (is_join) view.buffer = level.buffer;
  }
  return step;
}

void read_by_level(Network& network, int join) {
  std::vector<Level> levels;
  std::vector<Step> steps;
  for (const Step& step : network.steps) {
    if (step.to.buffer == join) {
      const std::optional<Level> level = level_copied_by(step, network);
      if (!level) return;
      levels.push_back(*level);
    } else if (std::ranges::count(step.from, join, &View::buffer) == 0) {
      steps.push_back(step);
    } else if (const auto axis = axis_of_lines(step, network.buffers[join], join)) {
      for (const Level& level : levels) steps.push_back(part_of(step, join, *axis, level));
    } else {
      return;
    }
  }
  network.steps = std::move(steps);
}

}  // namespace

void read_joins_by_level(Network& network) {
  std::map<int, int> copies;
  for (const Step& step : network.steps) {
    const bool is_scratch = network.buffers[step.to.buffer].role == Buffer::Role::scratch;
    if (is_scratch && level_copied_by(step, network)) ++copies[step.to.buffer];
  }
  for (const auto& [join, count] : copies) {
    if (count > 1) read_by_level(network, join);
  }
}

}  // namespace penstock::lowering
