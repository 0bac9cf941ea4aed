#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "pipeline/runtime/runtime.hpp"

namespace penstock {

struct WatchedSource {
  std::shared_ptr<Attachment> attachment;
  std::uint64_t reconnects = 0;
};

struct ChangeStats {
  std::uint64_t good_reloads = 0;
  std::uint64_t failed_reloads = 0;
  bool config_ok = true;
  bool saved_sources_ok = true;
};

/// All the work of a scrape: the counters as they are now, in Prometheus's text format. Any thread
/// may call it.
std::string metrics_text(const Runtime& runtime, std::span<Pipeline* const> pipelines,
                         std::span<const WatchedSource> sources, const ChangeStats& changes = {},
                         std::span<const DecoderStats> decoders = {});

}  // namespace penstock
