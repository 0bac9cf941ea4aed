#include "plugins/sources/video/raw/frame_sink.hpp"

#include <algorithm>
#include <tuple>

#include "pipeline/api/clock.hpp"
#include "plugins/sources/gstreamer/installation.hpp"
#include "plugins/sources/gstreamer/slot_allocator.hpp"
#include "plugins/sources/gstreamer/stamps.hpp"
#include "plugins/sources/video/raw/named_nvdec.hpp"

namespace penstock::gst {
namespace {

std::int64_t duration_of(const GstBuffer* buffer, const GstVideoInfo& info) {
  if (GST_BUFFER_DURATION_IS_VALID(buffer)) return static_cast<std::int64_t>(buffer->duration);
  return info.fps_n > 0 ? kNsPerSecond * info.fps_d / info.fps_n : 0;
}

}  // namespace

FrameSink::FrameSink(Playback& playback, Ingest& ingest, VideoState& state)
    : playback_(playback), ingest_(ingest), state_(state) {
  playback.on_decoder([this](GstElement* decoder) { on_decoder(decoder); });
}

GstElement* FrameSink::build() {
  allocator_ = make_slot_allocator(ingest_, playback_);
  GstElement* convert = playback_.add("videoconvert");
  // The sink itself sees no buffer; it is there to report the end of the stream.
  GstElement* sink = playback_.add("fakesink");
  g_object_set(sink, "async", FALSE, "sync", FALSE, nullptr);
  gst_element_link(convert, sink);

  const Handle<GstPad> pad = pad_of(sink, "sink");
  playback_.probe(pad_of(convert, "sink").get(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
                  [this](GstPadProbeInfo* info) {
                    on_input_event(gst_pad_probe_info_get_event(info));
                    return GST_PAD_PROBE_OK;
                  });
  playback_.probe(pad.get(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, [this](GstPadProbeInfo* info) {
    on_event(gst_pad_probe_info_get_event(info));
    return GST_PAD_PROBE_OK;
  });
  playback_.probe(pad.get(), GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM | GST_PAD_PROBE_TYPE_PUSH,
                  [this](GstPadProbeInfo* info) {
                    return answer(gst_pad_probe_info_get_query(info)) ? GST_PAD_PROBE_HANDLED
                                                                      : GST_PAD_PROBE_OK;
                  });
  playback_.consume(pad.get(), [this](GstBuffer* buffer) { return take(buffer); });
  for (GstElement* element : {sink, convert}) gst_element_sync_state_with_parent(element);
  return convert;
}

void FrameSink::on_decoder(GstElement* decoder) {
  const bool is_hardware = is_a(decoder, GST_ELEMENT_FACTORY_TYPE_HARDWARE);
  ingest_.meter().set_decoding(is_hardware ? Decoding::own : Decoding::software);
  if (is_hardware) set_up_named_nvdec(playback_, decoder, ingest_.gpu());
  // One that a `launch` names is the user's choice.
  const bool is_chosen = factory_of(GST_ELEMENT_PARENT(decoder)) == "decodebin";
  if (is_chosen && ingest_.gpu() && state_.choice != media::Choice::software) {
    const std::string reason = concat("NVDEC does not take what ", factory_of(decoder),
                                      " decodes, or decodebin is not the last element of launch");
    if (state_.choice == media::Choice::hardware) {
      throw SourceError(SourceState::unsupported, concat(R"(decode is "hardware", but )", reason));
    }
    state_.warn_of_software(ingest_.info(), reason);
  }
  const std::scoped_lock lock(ledgers_mutex_);
  ledgers_.emplace_back(playback_, ingest_, decoder, ledgers_.size());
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
    read_orientation(event, tagged_);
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

bool FrameSink::take(GstBuffer* buffer) {
  const std::optional<Origin> origin = origin_of(buffer);
  PacketLedger* packets = origin ? &ledger(origin->ledger) : nullptr;
  std::optional<std::int64_t> stamp_ns = stamp_of(buffer, segment_);
  const auto sent_ns = packets ? packets->stamp_of_packet(origin->packet) : std::nullopt;
  // After a jump back, a decoder repeats its last timestamp until the stream has caught up.
  if (stamp_ns && sent_ns && *sent_ns < *stamp_ns - Timeline::kMaxJitterNs) stamp_ns = sent_ns;

  Timeline& timeline = state_.timeline;
  if (playback_.is_live()) timeline.set_live();
  const Timeline::Place place = timeline.place(stamp_ns, duration_of(buffer, info_));
  if (place.restarts) ingest_.restart();
  timeline.pace(place.pts_ns, playback_.ending());
  if (playback_.ending().stop_requested()) return false;

  format_.orientation = turned(tagged_, state_.rotate_degrees);
  if (packets) {
    packets->tap(origin->packet, {.stamp_ns = sent_ns ? sent_ns : stamp_ns,
                                  .pts_ns = place.pts_ns,
                                  .time_ns = playback_.is_live() ? wall_ns() : place.time_ns,
                                  .orientation = format_.orientation,
                                  .restarts = place.restarts,
                                  .width = format_.width,
                                  .height = format_.height});
  }
  Item item{.pts_ns = place.pts_ns, .time_ns = place.time_ns};
  if (packets) {
    std::tie(item.read_ns, item.damaged) = packets->history_of(origin->packet);
    item.damaged = item.damaged || GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_CORRUPTED);
  }
  report_losses(place, packets ? packets->settle(origin->packet)
                               : media::Evidence{.broke = continuity_.breaks_at(buffer)});
  if (state_.rate_limit.take(place.pts_ns, place.duration_ns) == 0) return true;
  // Only compressed input has a queue to wait in.
  if (packets && playback_.is_live()) pacer_.wait(ingest_, place.duration_ns, 0);
  return commit(buffer, std::move(item));
}

PacketLedger& FrameSink::ledger(std::size_t index) {
  const std::scoped_lock lock(ledgers_mutex_);
  return ledgers_.at(index);
}

/// Only those count that `max_fps` would have taken.
void FrameSink::report_losses(const Timeline::Place& place, const media::Evidence& evidence) {
  const std::optional<std::int64_t> last_pts_ns = std::exchange(last_pts_ns_, place.pts_ns);
  std::optional<std::int64_t> step_ns;
  if (last_pts_ns && !place.restarts) step_ns = place.pts_ns - *last_pts_ns;
  const media::Losses losses = loss_finder_.next(step_ns, evidence);
  const std::uint64_t lost = losses.skipped + losses.undecodable + losses.missing;
  const std::int64_t each_ns = step_ns.value_or(0) / static_cast<std::int64_t>(lost + 1);
  std::uint64_t room = state_.rate_limit.take(place.pts_ns - each_ns, each_ns, lost);
  const auto fit = [&room](std::uint64_t frames) {
    frames = std::min(frames, room);
    room -= frames;
    return frames;
  };
  if (const auto frames = fit(losses.skipped)) ingest_.media().drop(DropReason::decoder, frames);
  if (const auto frames = fit(losses.undecodable)) ingest_.media().drop(DropReason::error, frames);
  if (const auto frames = fit(losses.missing)) ingest_.skip(frames);
}

bool FrameSink::commit(GstBuffer* buffer, Item item) {
  if (locate_planes(pinned_bytes(buffer), info_, gst_buffer_get_video_meta(buffer), item)) {
    item.slot = hold(buffer);
  } else {
    const Handle<GstBuffer> copy = copy_to_slot(buffer);
    if (!locate_planes(pinned_bytes(copy.get()), info_, nullptr, item)) return false;  // No slot.
    item.slot = hold(copy.get());
  }
  return ingest_.commit(std::move(item), format_);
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
  ingest_.meter().count_copy(info_.size);
  return copy;
}

}  // namespace penstock::gst
