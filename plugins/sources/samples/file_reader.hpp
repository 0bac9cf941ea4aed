#pragma once

#include <memory>

#include "pipeline/api/source.hpp"
#include "plugins/sources/samples/sample_options.hpp"

namespace penstock {

/// A source of the samples in a file, a pipe or standard input. At each pass it finds out what the
/// file is, and gives it to the reader of that kind.
std::unique_ptr<Source> make_file_reader(const Setting& params, const SampleOptions& options);

}  // namespace penstock
