#pragma once

#include <string>

#include "plugins/sources/samples/byte_stream.hpp"

// One pass over each kind of file that holds an array of binary values. Each throws `BadInput`, for
// a file that is cut short only after all that it has.

namespace penstock {

/// The options must have a `raw_format`.
void read_raw(ByteStream& input, SampleOutput& output);

void read_npy(ByteStream& input, SampleOutput& output);

/// `file` is either one of the pair.
void read_sigmf(const FileOptions& file, SampleOutput& output);
bool has_sigmf_metadata(const std::string& data_path);

}  // namespace penstock
