#pragma once

#include <prometheus/metric_family.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "pipeline/runtime/runtime.hpp"

namespace penstock {

struct WatchedSource {
  std::shared_ptr<Attachment> attachment;
  std::uint64_t reconnects = 0;
};

/// Reads the counters as they are now. Any thread may call it.
std::vector<prometheus::MetricFamily> metric_families(const Runtime& runtime,
                                                      std::span<Pipeline* const> pipelines,
                                                      std::span<const WatchedSource> sources);

/// The same in Prometheus's text format: all the work of a scrape.
std::string metrics_text(const Runtime& runtime, std::span<Pipeline* const> pipelines,
                         std::span<const WatchedSource> sources);

}  // namespace penstock
