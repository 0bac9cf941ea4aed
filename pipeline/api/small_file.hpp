#pragma once

#include <cstddef>
#include <string>

namespace penstock {

/// All the text of a file or a pipe, less a byte order mark. Throws `std::runtime_error`, whose
/// message, such as `cannot be read: …`, leaves the path to the caller.
std::string read_small_file(const std::string& path, std::size_t max_bytes);

/// Makes an empty file that other accounts cannot read, unless there is one. A failure is left for
/// whoever opens it to report.
void make_private_file(const std::string& path);

/// Or a device. It can be read only once, and opening it may wait for ever.
bool is_pipe(const std::string& path);

}  // namespace penstock
