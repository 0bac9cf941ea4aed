#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/api/source.hpp"

// Copies of the runtime's counters, taken at scrape time from any thread.

namespace penstock {

struct HistogramStats {
  std::vector<double> bounds;         ///< Inclusive upper bounds, without infinity.
  std::vector<std::uint64_t> counts;  ///< Not cumulative; one more than `bounds`.
  double sum = 0;
};

/// Wall time since the pipeline started, split four ways.
struct TimeSplit {
  double busy_s = 0;
  double intra_job_gap_s = 0;
  double inter_job_gap_s = 0;
  double starved_s = 0;

  double gaps_s() const { return intra_job_gap_s + inter_job_gap_s; }
  /// Starvation is no overhead: a quiet camera is not the scheduler's fault.
  double overhead() const { return gaps_s() > 0 ? gaps_s() / (busy_s + gaps_s()) : 0; }
};

/// In every copy, received = processed + dropped + in flight.
struct SourceStats {
  std::uint64_t received = 0;
  std::uint64_t processed = 0;
  std::array<std::uint64_t, kDropReasons> dropped{};  ///< By `DropReason`.
  std::uint64_t in_flight = 0;
  std::uint64_t missing = 0;  ///< Frames or samples lost before they reached the ring.
  std::array<std::uint64_t, kPacketFaults> packet_faults{};  ///< Packets, by `PacketFault`.
  double ring_fill_ratio = 0;
  SourceState state = SourceState::connecting;
  std::string detail;  ///< Of the state.
  bool live = false;
  std::string decoder;
  Decoding decoding = Decoding::none;
  std::uint64_t damaged = 0;  ///< Of those received.
  bool is_video = false;
};

inline std::uint64_t total_dropped(const SourceStats& stats) {
  return std::accumulate(stats.dropped.begin(), stats.dropped.end(), std::uint64_t{0});
}

struct StageStats {
  std::string name;
  HistogramStats seconds;  ///< Per job; sampled when jobs are many.
  std::uint64_t errors = 0;
  /// Only of a stage whose rows are objects: those that it wanted and had no room for.
  std::optional<std::uint64_t> uncropped;
};

struct PipelineStats {
  HistogramStats latency_seconds;
  HistogramStats arrival_latency_seconds;  ///< With the wait for a decoder, and the decoding.
  HistogramStats batch_size;
  std::vector<StageStats> stages;
  TimeSplit time;
  std::vector<TimeSplit> lanes;
  std::uint64_t graph_launches = 0;
  std::uint64_t graph_captures = 0;
  std::uint64_t steals = 0;
  std::uint64_t uploaded_bytes = 0;
  std::uint64_t downloaded_bytes = 0;
  std::uint64_t host_copied_bytes = 0;
  bool paused = false;
};

struct SinkStats {
  std::string name;
  std::uint64_t written = 0;
  std::uint64_t dropped = 0;  ///< All that it was meant to get and did not write...
  std::uint64_t failed = 0;   ///< ...and, of those, the ones of files, or lost in the stop.
  std::uint64_t kept = 0;     ///< Once it has closed: those that it has left for a later run.
  bool up = true;
  bool closed = false;  ///< For good.
};

struct MemoryStats {
  std::size_t pinned_bytes = 0;
  std::size_t device_bytes = 0;
  std::size_t lent_bytes = 0;  ///< Of those two, what is in use rather than kept for reuse.
  std::size_t pinned_limit_bytes = 0;
  std::size_t device_limit_bytes = 0;  ///< Summed over the GPUs in use.
};

}  // namespace penstock
