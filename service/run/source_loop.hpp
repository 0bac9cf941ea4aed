#pragma once

#include <atomic>
#include <cstdint>
#include <stop_token>
#include <string>

#include "service/files/file_reading.hpp"
#include "service/run/assignment.hpp"

namespace penstock {

enum class Ending : std::uint8_t {
  complete,
  failed,
  stopped,
  changed,  ///< Its file was written to meanwhile, and must be read again.
};

/// The life of one input, on the calling thread, from its making until it has been detached:
///
///     run ─► ended, failed or stopped ─► detach
///      ▲ └─► if live: report, back off ─┐
///      └────────────────────────────────┘
///
/// `reading` is null unless the input is a regular file that is read once.
Ending run_source(const Assignment& assignment, Attachment& attachment, FileReading* reading,
                  const std::stop_token& stop, std::atomic<std::uint64_t>& reconnects);

}  // namespace penstock
