#pragma once

#include <cstddef>
#include <string>

namespace penstock {

/// All the text of a file or a pipe, less a byte order mark. Throws `std::runtime_error`, whose
/// message, such as `cannot be read: …`, leaves the path to the caller.
std::string read_small_file(const std::string& path, std::size_t max_bytes);

/// Or a device. It can be read only once, and opening it may wait for ever.
bool is_pipe(const std::string& path);

}  // namespace penstock
