#pragma once

#include "plugins/media/decoders/gpu_decoders.hpp"
#include "plugins/media/decoders/trial_streams.hpp"

namespace penstock::media {

/// Whether streams of H.264 or H.265 that sit in this session at once get the pictures that one
/// gets alone. NVIDIA does not promise that, and a driver that mixes them up reports no error.
/// Throws what a decoder throws.
/// With a `lost_frame`, each also has a picture to patch.
bool keeps_seats_apart(Session& session, Codec codec, TrialSize size, PictureMemory& memory,
                       std::optional<std::size_t> lost_frame = {});

}  // namespace penstock::media
