#pragma once

#include <vector>

#include "plugins/models/lowering/network.hpp"

// The order in which a kernel's threads go through a step's views. Axes that all of them can walk
// as one are joined.

namespace penstock::lowering {

struct Axis {
  std::int64_t size = 1;
  Dims steps;  ///< Of `to`, and then of each operand.
  int original = -1;
};

/// The first changes fastest.
using Axes = std::vector<Axis>;

struct MapAxes {
  Axes all;
  int run = 0;
  int pick = -1;
};

MapAxes arrange(const Step& step, const Map& map);

/// For lines and matrices, which are the views' last `inner` axes.
Axes outer_axes(const Step& step, int inner);

/// Whether its kernel has axes enough.
bool fits_kernel(const Step& step);

}  // namespace penstock::lowering
