#include <algorithm>
#include <map>
#include <set>

#include "plugins/models/lowering/network.hpp"

namespace penstock::lowering {
namespace {

constexpr std::int64_t kAlign = 256;

struct Life {
  int buffer = 0;
  std::size_t first_step = 0;
  std::size_t last_step = 0;
  std::size_t bytes = 0;
};

void drop_unneeded(Network& network) {
  std::set<int> read;
  std::vector<Step> kept;
  for (auto step = network.steps.rbegin(); step != network.steps.rend(); ++step) {
    const int to = step->to.buffer;
    if (network.buffers[to].role != Buffer::Role::output && !read.contains(to)) continue;
    for (const View& from : step->from) read.insert(from.buffer);
    kept.push_back(std::move(*step));
  }
  std::ranges::reverse(kept);
  network.steps = std::move(kept);
}

std::vector<Life> lives_of(const Network& network) {
  std::map<int, Life> by_buffer;
  for (std::size_t step = 0; step < network.steps.size(); ++step) {
    const auto use = [&](const View& view) {
      const Buffer& buffer = network.buffers[view.buffer];
      if (buffer.role != Buffer::Role::scratch) return;
      const std::size_t bytes = round_up(buffer.elements() * buffer.number_bytes(), kAlign);
      by_buffer.try_emplace(view.buffer, Life{view.buffer, step, step, bytes})
          .first->second.last_step = step;
    };
    use(network.steps[step].to);
    std::ranges::for_each(network.steps[step].from, use);
  }
  std::vector<Life> lives;
  for (const auto& [buffer, life] : by_buffer) lives.push_back(life);
  return lives;
}

}  // namespace

/// The largest go first, each to the lowest gap that is free for all its life.
void plan_memory(Network& network) {
  drop_unneeded(network);
  std::vector<Life> lives = lives_of(network);
  std::ranges::stable_sort(lives, std::greater(), &Life::bytes);
  std::multimap<std::size_t, Life> placed;
  for (const Life& life : lives) {
    std::size_t place = 0;
    for (const auto& [start, other] : placed) {
      if (other.last_step < life.first_step || life.last_step < other.first_step) continue;
      if (place + life.bytes <= start) break;
      place = std::max(place, start + other.bytes);
    }
    placed.emplace(network.buffers[life.buffer].place = place, life);
    network.scratch_bytes = std::max(network.scratch_bytes, place + life.bytes);
  }
}

}  // namespace penstock::lowering
