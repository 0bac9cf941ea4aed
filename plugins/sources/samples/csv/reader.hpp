#pragma once

#include "plugins/sources/samples/byte_stream.hpp"

namespace penstock::csv {

/// One pass over a table of numbers, in constant memory. Throws `BadInput`, for a bad row only
/// after all that stand before it.
void read(ByteStream& input, SampleOutput& output);

}  // namespace penstock::csv
