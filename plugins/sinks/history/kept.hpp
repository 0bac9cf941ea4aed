#pragma once

#include "pipeline/api/record.hpp"

namespace penstock::history {

/// Whether a history keeps this record: an event, or a change of health.
inline bool is_kept(const Record& record) {
  return record.stage == kHealthStage || record.data["event"];
}

/// Whether this is a sink's announcement of a clip. No stage can make one.
inline bool announces_clip(const Record& record) {
  return record.stage == kHealthStage && record.data["event"].text() == "clip";
}

}  // namespace penstock::history
