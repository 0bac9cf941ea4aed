#pragma once

#include <cstddef>
#include <map>
#include <string>

// The sources that were added over HTTP, in STATE_DIR/sources.json:
//
//     {"version": 1, "sources": {"NAME": TABLE, ...}}
//
// Reading and writing throw `std::runtime_error`, whose message names the file and quotes none of
// it.

namespace penstock {

inline constexpr std::size_t kMaxSavedSources = 1024;
inline constexpr std::size_t kMaxSavedBytes = std::size_t{4} << 20;

/// By name, the table as JSON.
using SavedSources = std::map<std::string, std::string>;

/// Whether there is a file, whatever it holds.
bool has_saved_sources(const std::string& state_dir);

/// Empty if there is no file. One that is damaged, or of a later version, is an error.
SavedSources read_saved_sources(const std::string& state_dir);

/// The file is the old one or the new one whatever happens, and only its owner may read it. Throws
/// `std::length_error` past a limit.
void write_saved_sources(const std::string& state_dir, const SavedSources& sources);

}  // namespace penstock
