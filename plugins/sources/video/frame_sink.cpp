#include "plugins/sources/video/frame_sink.hpp"

#include "pipeline/api/clock.hpp"
#include "plugins/sources/gstreamer/slot_allocator.hpp"
#include "plugins/sources/gstreamer/stamps.hpp"

namespace penstock::gst {
namespace {

std::int64_t duration_of(const GstBuffer* buffer, const GstVideoInfo& info) {
  if (GST_BUFFER_DURATION_IS_VALID(buffer)) return static_cast<std::int64_t>(buffer->duration);
  return info.fps_n > 0 ? kNsPerSecond * info.fps_d / info.fps_n : 0;
}

}  // namespace

bool RateLimit::takes(const Timeline::Place& place) {
  if (max_fps_ == 0) return true;
  // Rounding or jitter may put a frame just short of the period that it belongs to.
  const double seconds = to_seconds(place.pts_ns + place.duration_ns / 4);
  const auto period = static_cast<std::int64_t>(seconds * max_fps_);
  if (period <= last_period_) return false;
  last_period_ = period;
  return true;
}

FrameSink::FrameSink(Playback& playback, Ingest& ingest, FrameSchedule& schedule)
    : playback_(playback),
      ingest_(ingest),
      schedule_(schedule),
      allocator_(make_slot_allocator(ingest, playback)),
      convert_(playback.add("videoconvert")) {
  // The sink itself sees no buffer; it is there to report the end of the stream.
  GstElement* sink = playback.add("fakesink");
  g_object_set(sink, "async", FALSE, "sync", FALSE, nullptr);
  gst_element_link(convert_, sink);

  const Handle<GstPad> pad = pad_of(sink, "sink");
  playback.probe(pad_of(convert_, "sink").get(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
                 [this](GstPadProbeInfo* info) {
                   on_input_event(gst_pad_probe_info_get_event(info));
                   return GST_PAD_PROBE_OK;
                 });
  playback.probe(pad.get(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, [this](GstPadProbeInfo* info) {
    on_event(gst_pad_probe_info_get_event(info));
    return GST_PAD_PROBE_OK;
  });
  playback.probe(pad.get(), GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM | GST_PAD_PROBE_TYPE_PUSH,
                 [this](GstPadProbeInfo* info) {
                   return answer(gst_pad_probe_info_get_query(info)) ? GST_PAD_PROBE_HANDLED
                                                                     : GST_PAD_PROBE_OK;
                 });
  playback.consume(pad.get(), [this](GstBuffer* buffer) { return commit(buffer); });
}

void FrameSink::on_input_event(GstEvent* event) {
  if (GST_EVENT_TYPE(event) != GST_EVENT_CAPS) return;
  families_ = video_info_of(caps_of(event)).finfo->flags & kAllFamilies;
}

void FrameSink::on_event(GstEvent* event) {
  if (GST_EVENT_TYPE(event) == GST_EVENT_CAPS) {
    info_ = video_info_of(caps_of(event));
    format_ = frame_format_of(caps_of(event));
  } else if (GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT) {
    gst_event_copy_segment(event, &segment_);
  } else if (GST_EVENT_TYPE(event) == GST_EVENT_TAG) {
    GstTagList* tags = nullptr;
    gst_event_parse_tag(event, &tags);
    read_orientation(tags, tagged_);
  }
}

bool FrameSink::answer(GstQuery* query) {
  if (GST_QUERY_TYPE(query) == GST_QUERY_ALLOCATION) {
    offer_pool(query);
    return true;
  }
  if (GST_QUERY_TYPE(query) != GST_QUERY_CAPS) return false;
  GstCaps* filter = nullptr;
  gst_query_parse_caps(query, &filter);
  Handle<GstCaps> caps = accepted_caps(families_);
  if (filter) caps.reset(gst_caps_intersect_full(caps.get(), filter, GST_CAPS_INTERSECT_FIRST));
  gst_query_set_caps_result(query, caps.get());
  return true;
}

void FrameSink::offer_pool(GstQuery* query) {
  GstCaps* caps = nullptr;
  gst_query_parse_allocation(query, &caps, nullptr);
  if (!caps) return;
  const auto frame_bytes = static_cast<guint>(video_info_of(caps).size);

  // A new pool each time, since one that has buffers out cannot be configured again. It has no
  // limit: libav would wait for ever for a frame that it holds itself. The ring is the bound.
  const Handle<GstBufferPool> pool(gst_video_buffer_pool_new());
  GstStructure* config = gst_buffer_pool_get_config(pool.get());
  gst_buffer_pool_config_set_params(config, caps, frame_bytes, 0, 0);
  gst_buffer_pool_config_set_allocator(config, allocator_.get(), nullptr);
  gst_buffer_pool_set_config(pool.get(), config);
  gst_query_add_allocation_pool(query, pool.get(), frame_bytes, 0, 0);
  gst_query_add_allocation_param(query, allocator_.get(), nullptr);
  gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, nullptr);
}

bool FrameSink::commit(GstBuffer* buffer) {
  Timeline& timeline = schedule_.timeline;
  if (playback_.is_live()) timeline.set_live();
  const Timeline::Place place =
      timeline.place(stamp_of(buffer, segment_), duration_of(buffer, info_));
  if (place.restarts) ingest_.restart();
  if (!schedule_.rate_limit.takes(place)) return true;

  Item item{.pts_ns = place.pts_ns, .time_ns = place.time_ns};
  if (locate_planes(pinned_bytes(buffer), info_, gst_buffer_get_video_meta(buffer), item)) {
    item.slot = hold(buffer);
  } else {
    const Handle<GstBuffer> copy = copy_to_slot(buffer);
    if (!locate_planes(pinned_bytes(copy.get()), info_, nullptr, item)) return false;  // No slot.
    item.slot = hold(copy.get());
  }

  timeline.pace(place.pts_ns, playback_.ending());
  format_.orientation = turned(tagged_, schedule_.rotate_degrees);
  return !playback_.ending().stop_requested() && ingest_.commit(std::move(item), format_);
}

Handle<GstBuffer> FrameSink::copy_to_slot(GstBuffer* buffer) {
  Handle<GstBuffer> copy(gst_buffer_new_allocate(allocator_.get(), info_.size, nullptr));
  GstVideoFrame from;
  GstVideoFrame to;
  bool copied = false;
  if (info_.finfo && gst_video_frame_map(&from, &info_, buffer, GST_MAP_READ)) {
    if (gst_video_frame_map(&to, &info_, copy.get(), GST_MAP_WRITE)) {
      copied = gst_video_frame_copy(&to, &from) != 0;
      gst_video_frame_unmap(&to);
    }
    gst_video_frame_unmap(&from);
  }
  if (!copied) throw SourceError(SourceState::failed, "a frame is smaller than its format says");
  ingest_.count_copy(info_.size);
  return copy;
}

}  // namespace penstock::gst
