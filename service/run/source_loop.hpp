#pragma once

#include <atomic>
#include <cstdint>
#include <stop_token>
#include <string>

#include "service/run/assignment.hpp"

namespace penstock {

enum class Ending : std::uint8_t { complete, failed, stopped };

/// The life of one input, on the calling thread, from its making until it has been detached:
///
///     run ─► ended, failed or stopped ─► detach
///      ▲ └─► if live: report, back off ─┐
///      └────────────────────────────────┘
Ending run_source(const Assignment& assignment, Attachment& attachment, const std::stop_token& stop,
                  std::atomic<std::uint64_t>& reconnects);

}  // namespace penstock
