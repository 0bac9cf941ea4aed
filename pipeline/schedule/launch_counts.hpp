#pragma once

#include "pipeline/plan/counters.hpp"

namespace penstock {

/// What a pipeline's lanes have done. The dispatcher adds, and any thread reads.
struct alignas(64) LaunchCounts {
  Counter<> graph_launches;
  Counter<> graph_captures;
  Counter<> steals;
  Counter<> uploaded_bytes;
  Counter<> downloaded_bytes;
};

}  // namespace penstock
