#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <span>
#include <vector>

// A GPU runs a model at a few sizes of batch only.

namespace penstock {

/// Largest first, down to 1. Each takes memory and time to load, so they lie far apart.
inline std::vector<std::size_t> batch_sizes(std::size_t largest) {
  std::vector<std::size_t> sizes{largest};
  while (sizes.back() > 1) sizes.push_back((sizes.back() + 3) / 4);
  return sizes;
}

struct BatchCost {
  std::size_t rows = 1;
  double seconds = 0;
};

/// By the number of rows that are left, up to `max_rows`: which of `costs` to run next, so that all
/// take the least time. A small model is best padded to one large batch, and a large one cut up.
inline std::vector<std::size_t> plan_batches(std::span<const BatchCost> costs,
                                             std::size_t max_rows) {
  std::vector<std::size_t> next(max_rows + 1);
  std::vector<double> least(max_rows + 1, std::numeric_limits<double>::infinity());
  least[0] = 0;
  for (std::size_t left = 1; left <= max_rows; ++left) {
    for (std::size_t size = 0; size < costs.size(); ++size) {
      const double seconds = costs[size].seconds + least[left - std::min(left, costs[size].rows)];
      if (seconds >= least[left]) continue;
      least[left] = seconds;
      next[left] = size;
    }
  }
  return next;
}

}  // namespace penstock
