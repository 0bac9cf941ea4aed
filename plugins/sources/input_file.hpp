#pragma once

#include <string>

namespace penstock {

/// Throws `SourceError` if `path` is missing, a folder, unreadable or an empty file.
void check_input_file(const std::string& path);

/// Throws `SourceError` if an MP4, Matroska or AVI file is shorter than its own headers say.
/// Demuxers take that for an ordinary end.
void check_not_truncated(const std::string& path);

}  // namespace penstock
