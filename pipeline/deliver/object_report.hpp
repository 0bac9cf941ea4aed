#pragma once

#include <span>

#include "pipeline/plan/pipeline_plan.hpp"

namespace penstock {

/// Takes the results of rows that are objects back to those objects, for one stage and one item.
struct ObjectReport {
  /// Writes `record` again, with what the stage adds to each object that had a row.
  void write(Value record, DataWriter& data) const;
  /// For a stage that gives no records: throws if it has failed for any of the item's rows.
  void check(Emitter& emitter) const;

  const PipelinePlan& plan;
  const Job& job;
  int stage;
  std::uint32_t index;  ///< Of the item in the job.
  const Item& item;
  SourceLocal* local;
};

}  // namespace penstock
