#pragma once

#include <functional>
#include <stop_token>
#include <vector>

#include "pipeline/api/item.hpp"
#include "plugins/sources/files/file_bytes.hpp"
#include "plugins/sources/timeline.hpp"

namespace penstock {

/// May change a decoded frame's interleaved samples, and returns the format that they then have.
using SoundEditor = std::function<BlockFormat(const BlockFormat&, std::vector<std::byte>& samples)>;

/// Reads and decodes a file's sound on this thread, and commits it in blocks. Returns true at the
/// end, and false if the source was stopped or the ring has closed. Throws `SourceError`, for a
/// file that is cut or damaged only after all that it has.
bool pass_over_sound(FileBytes& bytes, Ingest& ingest, Timeline& timeline,
                     const std::stop_token& stop, const SoundEditor& edit = {});

}  // namespace penstock
