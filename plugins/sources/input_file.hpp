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

/// Throws `SourceError` if an MP4, Matroska, AVI or WAV file is shorter than its own headers say.
/// Demuxers take that for an ordinary end.
void check_not_truncated(const std::string& path);

/// For a file that gave nothing: throws `SourceError` if it is a WAV file of a kind that GStreamer
/// refuses without saying why.
void explain_if_wav(const std::string& path);

}  // namespace penstock
