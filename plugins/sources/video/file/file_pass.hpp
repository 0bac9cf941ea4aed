#pragma once

#include <stop_token>

#include "plugins/sources/files/file_bytes.hpp"
#include "plugins/sources/video/video_state.hpp"

namespace penstock {

/// Reads a film on a thread of its own, or a photo here, and takes the pictures to the ring.
/// Returns true at the end, and false if the source was stopped or the ring has closed. Throws
/// `SourceError`, for a file that is cut or damaged only after all that it has.
///
/// `ending` is what stops `bytes`. It follows `stop`, and is also requested here.
bool pass_over(FileBytes& bytes, Ingest& ingest, VideoState& state, media::DecoderPool& pool,
               const std::stop_token& stop, std::stop_source ending);

}  // namespace penstock
