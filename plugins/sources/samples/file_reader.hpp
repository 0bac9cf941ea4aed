#pragma once

#include <memory>

#include "plugins/sources/block_writer.hpp"

namespace penstock {

/// A source of the raw samples in a file, a pipe or standard input.
std::unique_ptr<Source> make_file_reader(const Setting& params, const BlockFormat& format);

}  // namespace penstock
