#pragma once

#include <cstddef>
#include <string>

namespace penstock {

/// Works on pipes too. Throws `std::runtime_error`, whose message leaves the path to the caller.
std::string read_small_file(const std::string& path, std::size_t max_bytes);

}  // namespace penstock
