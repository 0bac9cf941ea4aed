#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <stop_token>

#include "service/run/assignment.hpp"

namespace penstock {

/// A running source's change of recipe. It keeps both pipelines meanwhile.
struct Move {
  enum class Outcome : std::uint8_t { late, done, refused };

  std::shared_ptr<const Assignment> from;
  std::shared_ptr<const Assignment> to;
  Outcome outcome = Outcome::late;
};

using Moves = std::map<std::shared_ptr<Attachment>, Move>;

/// Has each source's new pipeline adopt it, one after another. A source that is refused must be
/// restarted. One that is late, behind a slow stage or sink, waits for its move to be tried again.
void carry_out(Moves& moves, const std::stop_token& stop);

}  // namespace penstock
