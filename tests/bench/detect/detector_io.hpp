#pragma once

#include "tests/bench/harness/scene.hpp"

// What goes into the generated detector in a pipeline, and what must come out.

namespace penstock::bench {

/// The keys of the `preprocess` that feeds a detector of this size and type.
Setting::Table detector_picture(const Shape& picture);

/// Whether they are as many as the fixed objects and one more, which is on the bright block.
bool has_known_objects(Value objects, Point block);

}  // namespace penstock::bench
