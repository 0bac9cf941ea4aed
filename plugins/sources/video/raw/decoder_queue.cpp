#include "plugins/sources/video/raw/decoder_queue.hpp"

#include "plugins/media/packets/packet_buffer.hpp"
#include "plugins/sources/gstreamer/installation.hpp"
#include "plugins/sources/gstreamer/stamps.hpp"

namespace penstock::gst {
namespace {

// A full queue holds the input back. Only a source that blocks gets there.
constexpr guint kMaxBytes = 32 << 20;
constexpr guint kMaxPackets = 4096;

}  // namespace

DecoderQueue::DecoderQueue(Playback& playback, GstPad* decoder_input, GstBuffer* first)
    : playback_(playback) {
  const Handle<GstPad> upstream(gst_pad_get_peer(decoder_input));
  const Handle<GstElement> queue = make_element("queue");
  g_object_set(queue.get(), "max-size-bytes", kMaxBytes, "max-size-buffers", kMaxPackets,
               "max-size-time", guint64{0}, "silent", TRUE, nullptr);
  const Handle<GstPad> entrance = pad_of(queue.get(), "sink");
  playback.probe(entrance.get(), GST_PAD_PROBE_TYPE_BUFFER, [this](GstPadProbeInfo* info) {
    playback_.note_packet();
    const std::scoped_lock lock(mutex_);
    arrivals_.push_back({playback_.own_time_ns(), is_keyframe(GST_PAD_PROBE_INFO_BUFFER(info))});
    keyframes_ += arrivals_.back().is_keyframe ? 1 : 0;
    return GST_PAD_PROBE_OK;
  });

  // The caller holds the decoder's stream lock, so the queue's thread gets no further until it has
  // returned, and neither does a teardown.
  gst_bin_add(GST_BIN(GST_OBJECT_PARENT(GST_PAD_PARENT(decoder_input))), queue.get());
  gst_pad_unlink(upstream.get(), decoder_input);
  gst_pad_link_full(pad_of(queue.get(), "src").get(), decoder_input, GST_PAD_LINK_CHECK_NOTHING);
  gst_pad_link_full(upstream.get(), entrance.get(), GST_PAD_LINK_CHECK_NOTHING);
  gst_element_sync_state_with_parent(queue.get());
  gst_pad_push(upstream.get(), gst_buffer_ref(first));
}

bool DecoderQueue::skips_next() {
  const std::scoped_lock lock(mutex_);
  if (arrivals_.empty()) return false;  // It came in a list of buffers.
  const Arrival next = arrivals_.front();
  arrivals_.pop_front();
  keyframes_ -= next.is_keyframe ? 1 : 0;
  const std::int64_t wait_ns = playback_.own_time_ns() - next.time_ns;
  if (next.is_keyframe) skipping_ = false;
  if (media::is_too_late(wait_ns, keyframes_ > 0)) skipping_ = true;
  return skipping_;
}

}  // namespace penstock::gst
