#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/image_stats/image_stats.hpp"

namespace penstock::kernels {

/// The neighbour of `at` among `length` places from `start`, mirrored about the first and last.
PENSTOCK_TWIN int neighbour(int at, int step, int start, int length) {
  if (length == 1) return at;
  return at + step < start || at + step >= start + length ? at - step : at + step;
}

/// Adds a pixel of the content to `sums`, and keeps it for the source's next item.
template <class T>
PENSTOCK_TWIN void add_pixel(const Picture& picture, const ImageStatsEntry& entry, int x, int y,
                             ImageSums& sums) {
  const Rect& content = entry.content;
  const auto* now = reinterpret_cast<const T*>(entry.picture);
  auto* previous = reinterpret_cast<T*>(entry.previous);
  float laplacian = 0;
  float change = 0;
  PENSTOCK_UNROLL
  for (int channel = 0; channel < 3; ++channel) {
    if (channel >= picture.channels) continue;
    const auto at = [&](int column, int row) {
      return static_cast<float>(now[picture.index(column, row, channel)]);
    };
    const float value = at(x, y);
    const float around = (at(neighbour(x, -1, content.x, content.width), y) +
                          at(neighbour(x, 1, content.x, content.width), y)) +
                         (at(x, neighbour(y, -1, content.y, content.height)) +
                          at(x, neighbour(y, 1, content.y, content.height)));
    laplacian += picture.grey_share(channel) * (around - 4 * value);
    sums.channels[channel] += value;
    const int index = picture.index(x, y, channel);
    if (!entry.reset) change += std::abs(value - static_cast<float>(previous[index]));
    previous[index] = now[index];
  }
  sums.laplacian += laplacian;
  sums.laplacian_squared += static_cast<double>(laplacian) * laplacian;
  sums.change += change;
}

}  // namespace penstock::kernels
