#pragma once

#include <cstdio>
#include <memory>
#include <string>

namespace penstock {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using OpenFile = std::unique_ptr<std::FILE, CloseFile>;

/// Throws `SourceError` if `path` is missing, a folder, unreadable or an empty file.
void check_input_file(const std::string& path);

/// Null unless `path` is a named pipe. An ordinary open of one waits for a writer, deaf to any
/// request to stop; this one leaves the waiting to `poll`.
OpenFile open_if_pipe(const std::string& path);

}  // namespace penstock
