#include "plugins/sources/video/packet_sink.hpp"

#include "plugins/sources/gstreamer/stamps.hpp"
#include "plugins/sources/video/frame_format.hpp"

namespace penstock::gst {
namespace {

/// Whether a decoder would clip the frame away, as after an MP4's edit list.
bool is_outside(const GstBuffer* buffer, const GstSegment& segment) {
  if (segment.format != GST_FORMAT_TIME || !GST_BUFFER_PTS_IS_VALID(buffer)) return false;
  const GstClockTime end =
      buffer->pts + (GST_BUFFER_DURATION_IS_VALID(buffer) ? buffer->duration : 0);
  return gst_segment_clip(&segment, GST_FORMAT_TIME, buffer->pts, end, nullptr, nullptr) == 0;
}

bool is_behind_multipart(GstElement* sink) {
  GstIterator* found = gst_bin_iterate_all_by_element_factory_name(GST_BIN(GST_OBJECT_PARENT(sink)),
                                                                   "multipartdemux");
  GValue first = G_VALUE_INIT;
  GstIteratorResult result = GST_ITERATOR_RESYNC;
  while ((result = gst_iterator_next(found, &first)) == GST_ITERATOR_RESYNC)
    gst_iterator_resync(found);
  g_value_unset(&first);
  gst_iterator_free(found);
  return result == GST_ITERATOR_OK;
}

}  // namespace

PacketSink::PacketSink(Playback& playback, Ingest& ingest, VideoState& state,
                       media::DecoderPool& pool, std::stop_token stop)
    : playback_(playback),
      state_(state),
      feed_(ingest, state, pool, playback.inbox(), std::move(stop)) {
  playback.tick([this] {
    if (!feed_.deliver()) return playback_.end();
    playback_.note_barren(feed_.feeder().barren_s());
  });
}

GstElement* PacketSink::build(const PacketFormat& format) {
  codec_ = format.codec;
  // The sink itself sees no buffer; it is there to report the end of the stream.
  GstElement* sink = playback_.add("fakesink");
  g_object_set(sink, "async", FALSE, "sync", FALSE, nullptr);
  has_parts_ = is_behind_multipart(sink);
  const Handle<GstPad> pad = pad_of(sink, "sink");
  playback_.probe(pad.get(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, [this](GstPadProbeInfo* info) {
    on_event(gst_pad_probe_info_get_event(info));
    return GST_PAD_PROBE_OK;
  });
  playback_.probe(pad.get(), GST_PAD_PROBE_TYPE_BUFFER, [this](GstPadProbeInfo* info) {
    on_buffer(gst_pad_probe_info_get_buffer(info));
    return GST_PAD_PROBE_DROP;
  });
  gst_element_sync_state_with_parent(sink);
  if (!format.parser) return sink;

  GstElement* parser = playback_.add(format.parser);
  GstElement* filter = playback_.add("capsfilter");
  gst_util_set_object_arg(G_OBJECT(filter), "caps", format.parsed_caps);
  for (const auto& [from, to] : {std::pair(filter, sink), {parser, filter}}) {
    gst_element_link_pads_full(from, "src", to, "sink", GST_PAD_LINK_CHECK_NOTHING);
    gst_element_sync_state_with_parent(from);
  }
  return parser;
}

void PacketSink::on_event(GstEvent* event) {
  if (GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT) gst_event_copy_segment(event, &segment_);
  if (GST_EVENT_TYPE(event) == GST_EVENT_TAG) read_orientation(event, tagged_);
  if (GST_EVENT_TYPE(event) == GST_EVENT_EOS && !playback_.is_live()) {
    if (const auto rest = jpegs_.rest()) add_jpeg(*rest);
  }
  if (GST_EVENT_TYPE(event) != GST_EVENT_CAPS) return;
  caps_.reset(gst_caps_copy(caps_of(event)));
  int frames = 0;
  int seconds = 1;
  gst_structure_get_fraction(gst_caps_get_structure(caps_.get(), 0), "framerate", &frames,
                             &seconds);
  frame_ns_ = frames > 0 ? kNsPerSecond * seconds / frames : 0;
  // A parser may learn only from the stream which version of MPEG it is.
  if (const auto format = packet_format_of(caps_.get())) codec_ = format->codec;
  jpeg_coding_ = {};
  if (codec_ == media::Codec::jpeg) return;
  const media::Coding coding = coding_of(caps_.get(), codec_);
  media::check_size(coding.width, coding.height);
  feed_.placer().describe(coding, headers_of(caps_.get(), codec_),
                          caps_for_recording(caps_.get(), coding.width, coding.height));
}

void PacketSink::on_buffer(GstBuffer* buffer) {
  playback_.note_packet();
  ReadPacket packet{.bytes = std::vector<std::byte>(gst_buffer_get_size(buffer)),
                    .stamp_ns = running_time_of(buffer->pts, segment_),
                    .decode_stamp_ns = running_time_of(buffer->dts, segment_),
                    .duration_ns = GST_BUFFER_DURATION_IS_VALID(buffer) && buffer->duration > 0
                                       ? static_cast<std::int64_t>(buffer->duration)
                                       : frame_ns_,
                    .is_flagged_keyframe = is_keyframe(buffer),
                    .follows_loss = continuity_.breaks_at(buffer),
                    .is_trimmed = !playback_.is_live() && is_outside(buffer, segment_),
                    .orientation = turned(tagged_, state_.rotate_degrees)};
  gst_buffer_extract(buffer, 0, packet.bytes.data(), packet.bytes.size());
  if (packet.bytes.empty() || !caps_) return;
  codec_ == media::Codec::jpeg ? frame_jpegs(std::move(packet)) : add(std::move(packet));
}

/// A buffer with a time is one picture, with whatever a camera puts after it. The others are pieces
/// of any size.
void PacketSink::frame_jpegs(ReadPacket piece) {
  const std::vector<std::byte> bytes = std::exchange(piece.bytes, {});
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  const bool is_framed = (piece.stamp_ns || piece.decode_stamp_ns) && text.starts_with("\xff\xd8");
  if (is_framed) {
    if (const auto rest = jpegs_.rest()) add_jpeg(*rest);
  } else {
    piece.stamp_ns = piece.decode_stamp_ns = std::nullopt;
  }
  next_jpeg_ = std::move(piece);
  // A part that has lost its start goes on as an empty picture, and so is counted in its place. A
  // decoder would read the rest with another picture's tables.
  constexpr std::string_view kStart = "\xff\xd8\xff";
  if (has_parts_ && has_packets_ && !jpegs_.is_within_picture() &&
      text.find(kStart) == std::string_view::npos &&
      text.find_first_not_of(" \r\n") != std::string_view::npos) {
    return add_jpeg({.bytes = kStart});
  }
  jpegs_.add(text);
  while (const auto jpeg = jpegs_.next()) {
    add_jpeg(*jpeg);
    // A container's frame may hold two fields or a second view, of which the first is taken.
    if (next_jpeg_.duration_ns > 0 && is_framed) jpegs_ = {};
    next_jpeg_.stamp_ns = next_jpeg_.decode_stamp_ns = std::nullopt;
  }
}

void PacketSink::add_jpeg(const media::JpegFramer::Jpeg& jpeg) {
  const bool is_new = jpeg_coding_.codec != media::Codec::jpeg ||
                      (jpeg.width > 0 && std::pair(jpeg.width, jpeg.height) !=
                                             std::pair(jpeg_coding_.width, jpeg_coding_.height));
  if (is_new) {
    jpeg_coding_ = jpeg.coding();
    feed_.placer().describe(jpeg_coding_, "",
                            caps_for_recording(caps_.get(), jpeg.width, jpeg.height));
  }
  ReadPacket packet = next_jpeg_;
  const auto bytes = std::as_bytes(std::span(jpeg.bytes));
  packet.bytes.assign(bytes.begin(), bytes.end());
  next_jpeg_.follows_loss = false;
  add(std::move(packet));
}

void PacketSink::add(ReadPacket packet) {
  has_packets_ = true;
  const std::optional<std::int64_t> stamp_ns = packet.stamp_ns;
  std::optional<PacketPlacer::Placed> placed =
      feed_.placer().place(std::move(packet), playback_.is_live());
  if (!placed) return;
  playback_.hand_on(stamp_ns, [&] { return feed_.add(std::move(*placed), playback_.ending()); });
}

}  // namespace penstock::gst
