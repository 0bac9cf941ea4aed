#pragma once

#include <cstdint>
#include <vector>

#include "pipeline/runtime/lane_memory.hpp"

namespace penstock {

/// Writes what varies from job to job into a lane's table. The dispatcher's.
class JobTable {
 public:
  /// How much of a job a segment runs over.
  struct Chosen {
    std::uint32_t items = 0;
    std::uint32_t rows = 0;
  };

  JobTable(Core& core, const LaneMemory& memory);

  /// Decides, from the results of earlier segments, which items this one runs over.
  Chosen choose(Job& job, std::size_t segment) const;

  void write(const Job& job, std::size_t segment, Chosen chosen, const TableLayout& layout,
             std::uint32_t ticket);

  /// The results of the segment written last that are too large for the write-back.
  std::span<const Copy> downloads() const { return downloads_; }

 private:
  bool passes(const Job& job, const StageGraph::Segment& segment, std::uint32_t index) const;
  void write_entries(const Job& job, int stage, std::byte* entry);

  Core& core_;
  const LaneMemory& memory_;
  std::vector<Copy> downloads_;
  /// By stage, then by item: the samples per channel in its output.
  std::vector<std::vector<std::uint32_t>> lengths_;
};

}  // namespace penstock
