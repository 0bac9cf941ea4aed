#pragma once

#include <cstddef>
#include <span>

#include "pipeline/api/source.hpp"
#include "plugins/sources/gstreamer/handles.hpp"
#include "plugins/sources/gstreamer/playback.hpp"

namespace penstock::gst {

/// An allocator whose memory is pinned slots, and which counts the copies that GStreamer makes of
/// it. It allocates only while `playback` runs; its memory may be freed later, on any thread. If a
/// slot is refused, `playback` fails.
Handle<GstAllocator> make_slot_allocator(Ingest& ingest, Playback& playback);

/// The buffer's bytes if they lie in one slot, or else nothing. Valid while the buffer is held.
std::span<std::byte> pinned_bytes(GstBuffer* buffer);

/// Whether the buffer lies in one slot that GStreamer did not make by copying another.
bool is_original_slot(GstBuffer* buffer);

/// Keeps `buffer` out of its pool, and so its bytes unchanged, for as long as an item needs them.
Ref<Slot> hold(GstBuffer* buffer);

}  // namespace penstock::gst
