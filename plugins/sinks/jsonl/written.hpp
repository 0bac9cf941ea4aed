#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace penstock {

/// The numbers, from `from` on, of the records of `series` in the file at `path` and in those that
/// it was rotated to. It reads backwards, and no further than the record `from`. The caller has the
/// file's lock and has mended its last line. Throws if a file cannot be read.
std::vector<std::uint64_t> find_written_lines(const std::string& path, std::uint64_t series,
                                              std::uint64_t from);

}  // namespace penstock
