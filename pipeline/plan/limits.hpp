#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "pipeline/plan/options.hpp"
#include "pipeline/plan/stage_graph.hpp"

namespace penstock {

/// A pipeline's options with the defaults worked out.
struct Limits {
  /// With a heavy stage, what is not set is lowered until the lanes take at most `room_bytes`.
  Limits(const PipelineOptions& options, const StageGraph& graph, bool on_gpu,
         std::size_t room_bytes);

  /// The most rows that a segment runs over at once. One whose rows are objects makes as many
  /// passes as a job needs. Halving the batch leaves a size that the stages were told of.
  std::uint32_t max_rows_of(const StageGraph::Segment& segment) const {
    return segment.cropper ? std::min(max_object_rows, std::bit_ceil(result_rows_of(segment)))
                           : max_rows;
  }
  /// The most rows that it has in a whole job.
  std::uint32_t result_rows_of(const StageGraph::Segment& segment) const {
    return segment.cropper ? max_batch * segment.rows_per_item : max_rows;
  }

  std::uint32_t lanes;
  std::uint32_t max_batch;
  std::uint32_t max_rows;
  std::uint32_t max_object_rows;
  std::size_t max_job_bytes;
  std::uint32_t jobs;

 private:
  void size_jobs(const Shape& source, bool on_gpu, bool is_heavy);
  std::size_t lanes_bytes(const StageGraph& graph) const;
};

/// The most rows of each size of job that gets graphs of its own, largest first.
std::vector<std::uint32_t> job_sizes(std::uint32_t max_rows);

}  // namespace penstock
