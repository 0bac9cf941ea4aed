#pragma once

#include "plugins/sources/samples/byte_stream.hpp"

namespace penstock::vita49 {

/// One pass over the VITA 49 stream in a pcap or pcapng file. Throws `BadInput`, for a file that is
/// cut short only after all that it has.
void read_capture(ByteStream& input, SampleOutput& output);

}  // namespace penstock::vita49
