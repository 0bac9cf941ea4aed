#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace penstock {

/// Gives a file's bytes from a position on, or as many of them as can be had.
using ReadAt = std::function<std::string(std::uint64_t position, std::size_t count)>;

inline constexpr std::uint64_t kLongerByAnUnknownAmount = UINT64_MAX;

/// The least length that the headers of a file ask for, or 0 if they leave that open or are of no
/// format that it knows. Demuxers take many a cut for an ordinary end.
std::uint64_t declared_length(const ReadAt& file, std::uint64_t length);

/// Whether it cannot be read in one go, as an MP4 whose media come before its index. `peek` gives
/// so many of its first bytes.
bool needs_seeking(const std::function<std::string_view(std::size_t count)>& peek);

}  // namespace penstock
