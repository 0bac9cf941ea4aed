#pragma once

#include <string>
#include <vector>

#include "tests/bench/harness/trials.hpp"

namespace penstock::bench {

/// Baseline JPEGs of one size, in 4:2:0.
struct Jpegs {
  int width;
  int height;
  std::vector<std::string> files;
};

/// `bare_per_s`: the most of them that the device decodes in a second, from memory. That is nvJPEG
/// at its best size of batch and number of threads, or libavcodec on every core. On a GPU there are
/// also `bare_batch`, `bare_threads`, `bare_engines`, and each trial's `bare_THREADSxBATCH_per_s`.
Figures bare_jpeg_figures(const Context& context, const Jpegs& jpegs);

}  // namespace penstock::bench
