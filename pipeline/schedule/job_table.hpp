#pragma once

#include <cstdint>
#include <vector>

#include "pipeline/schedule/lane_memory.hpp"
#include "pipeline/schedule/launch_counts.hpp"

namespace penstock {

/// Writes what varies from job to job into a lane's table. The dispatcher's.
class JobTable {
 public:
  /// How much of a job a segment runs over at once. An object counts as an item.
  struct Chosen {
    std::uint32_t items = 0;
    std::uint32_t rows = 0;
    std::uint32_t first_row = 0;  ///< Not 0 only in a later pass over objects.
  };

  JobTable(const PipelinePlan& plan, const LaneMemory& memory, LaunchCounts& counts);

  /// Decides, from the results of earlier segments, which items or objects this one runs over.
  Chosen choose(Job& job, std::size_t segment);
  /// The objects that did not fit the pass `last`, as far as they fit another. Usually none.
  Chosen next_pass(const Job& job, std::size_t segment, Chosen last) const;

  void write(const Job& job, std::size_t segment, Chosen chosen, const TableLayout& layout,
             std::uint32_t ticket);

  /// The results of the segment written last that are too large for the write-back.
  std::span<const Copy> downloads() const { return downloads_; }

 private:
  bool passes(const Job& job, const StageGraph::Segment& segment, std::uint32_t index) const;
  bool opens_gate(const Job& job, int gated, std::uint32_t index) const;
  void choose_objects(Job& job, std::size_t segment);
  void write_entries(const Job& job, int stage, std::byte* entry);
  void write_object_entries(const Job& job, int stage, Chosen chosen, std::byte* entry);
  std::byte* result_at(int stage, std::uint32_t row) const;
  std::byte* output_at(int stage, std::uint32_t row) const;
  void point_at_buffers(Work& work, int stage, std::uint32_t row) const;

  const PipelinePlan& plan_;
  const LaneMemory& memory_;
  LaunchCounts& counts_;
  std::vector<Object> objects_;  ///< Of the item at hand.
  std::vector<Copy> downloads_;
  /// By stage, then by item: the samples per channel in its output.
  std::vector<std::vector<std::uint32_t>> lengths_;
};

}  // namespace penstock
