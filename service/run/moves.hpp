#pragma once

#include <map>
#include <memory>
#include <stop_token>

#include "service/run/assignment.hpp"

namespace penstock {

/// A running source's change of recipe. It keeps both pipelines meanwhile.
struct Move {
  std::shared_ptr<const Assignment> from;
  std::shared_ptr<const Assignment> to;
  bool is_done = false;
};

using Moves = std::map<std::shared_ptr<Attachment>, Move>;

/// Has each source's new pipeline adopt it, one after another. A source whose move is not done
/// afterwards must be restarted.
void carry_out(Moves& moves, const std::stop_token& stop);

}  // namespace penstock
