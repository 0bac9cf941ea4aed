#pragma once

#include <string>

#include "pipeline/api/source.hpp"

namespace penstock {

/// What a parser throws, which does not know what it reads. The cause has no subject, as in "has no
/// rows of numbers": the source puts the input's name before it.
class BadInput : public SourceError {
 public:
  explicit BadInput(const std::string& cause, SourceState new_state = SourceState::failed)
      : SourceError(new_state, cause) {}
};

}  // namespace penstock
