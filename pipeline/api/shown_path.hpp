#pragma once

#include <string>

namespace penstock {

/// A path or a pattern that names no file, as a message may show it. A URI whose scheme was left
/// out, such as `host/v?pwd=…`, passes for a path, and any part after its host may be a secret. So
/// if the part that does not exist could be one, it is hidden, and a hint follows.
std::string shown_path(const std::string& path);

}  // namespace penstock
