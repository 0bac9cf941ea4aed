#include "plugins/sinks/clips/mp4_file.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

constexpr std::size_t kWaitingBytes = 4 << 20;
// No less than the container adds.
constexpr std::uint64_t kBytesPerFile = 2048;
constexpr std::uint64_t kBytesPerPacket = 32;
constexpr std::uint64_t kBytesPerKeyframe = 128;
/// Several ticks of the file's clock.
constexpr std::int64_t kMinStepNs = 100'000;

struct Codec {
  std::string_view media_type;
  const char* parser;  ///< It gives the stream the form that MP4 wants.
  const char* muxer;
};

constexpr auto kCodecs = std::to_array<Codec>({
    {"video/x-h264", "h264parse", "mp4mux"},
    {"video/x-h265", "h265parse", "mp4mux"},
    // The muxer of GStreamer 1.22.0 crashes on VP9 with no chroma site, which the parser never
    // gives.
    {"video/x-vp9", "vp9parse ! capssetter caps=video/x-vp9,chroma-site=mpeg2", "mp4mux"},
    {"video/x-av1", "av1parse", "mp4mux"},
    {"image/jpeg", "capsfilter caps=image/jpeg", "qtmux"},
});

std::string_view media_type_of(std::string_view caps) {
  return caps.substr(0, caps.find(','));
}

const Codec* codec_of(std::string_view caps) {
  return std::ranges::find(kCodecs, media_type_of(caps), &Codec::media_type);
}

std::string description_for(const Codec& codec) {
  return concat(codec.parser, " ! ", gst::fragmenting(codec.muxer), " ! ", gst::kFileSink);
}

/// Writes the orientation in the track's header as it leaves the muxer, which has no setting for
/// it.
GstPadProbeReturn turn_track(GstPad* /*pad*/, GstPadProbeInfo* info, void* orientation) {
  // The upper left of ISO 14496-12's matrix: x' = a x + c y, and y' = b x + d y.
  constexpr auto kByOrientation = std::to_array<std::array<int, 4>>({{1, 0, 0, 1},
                                                                     {0, 1, -1, 0},
                                                                     {-1, 0, 0, -1},
                                                                     {0, -1, 1, 0},
                                                                     {-1, 0, 0, 1},
                                                                     {1, 0, 0, -1},
                                                                     {0, 1, 1, 0},
                                                                     {0, -1, -1, 0}});
  constexpr std::array<std::size_t, 4> kPlacesInMatrix{0, 4, 12, 16};
  constexpr std::size_t kMatrixFromEnd = 44;

  GstBuffer* buffer = GST_PAD_PROBE_INFO_BUFFER(info);
  if (gst_buffer_memcmp(buffer, 4, "moov", 4) != 0) return GST_PAD_PROBE_OK;
  std::string header(gst_buffer_get_size(buffer), '\0');
  gst_buffer_extract(buffer, 0, header.data(), header.size());
  // The first `trak`, which starts with its `tkhd`, follows the `mvhd`. A box starts with its size.
  const auto end_of = [&](std::size_t box) { return box + GST_READ_UINT32_BE(&header.at(box)); };
  const std::size_t matrix = end_of(end_of(8) + 8) - kMatrixFromEnd;
  info->data = buffer = gst_buffer_make_writable(buffer);
  for (std::size_t i = 0; i < kPlacesInMatrix.size(); ++i) {
    const gint32 fixed =
        GINT32_TO_BE(kByOrientation.at(GPOINTER_TO_SIZE(orientation))[i] * 0x10000);
    gst_buffer_fill(buffer, matrix + kPlacesInMatrix[i], &fixed, sizeof fixed);
  }
  return GST_PAD_PROBE_OK;
}

}  // namespace

std::string why_unfit_for_clips(const std::string& caps) {
  if (codec_of(caps) != kCodecs.end()) return "";
  return concat("it sends ", media_type_of(caps),
                ", and a clip holds H.264, H.265, MJPEG, VP9 or AV1");
}

Mp4File::Mp4File(ClipStore& store, std::string_view source, const Packet& keyframe,
                 const Cadence& cadence, bool is_patient)
    : store_(store),
      file_(store.path_for(source, keyframe.time_ns, ClipStore::kMp4)),
      output_(description_for(*codec_of(*keyframe.caps))),
      first_pts_ns_(keyframe.pts_ns),
      last_pts_ns_(keyframe.pts_ns),
      lead_ns_(static_cast<std::int64_t>(cadence.reorder_depth) * cadence.step_ns) {
  g_object_set(output_.element("file").get(), "location", path().c_str(), nullptr);
  if (is_patient) output_.wait_for_disk_at(output_.element("file").get());
  const gst::Handle<GstElement> muxer = output_.element("muxer");
  gst_tag_setter_add_tags(GST_TAG_SETTER(muxer.get()), GST_TAG_MERGE_REPLACE, GST_TAG_COMMENT,
                          store.mark_of(path()).c_str(), nullptr);
  if (keyframe.orientation != Orientation::upright) {
    gst_pad_add_probe(gst::pad_of(muxer.get(), "src").get(), GST_PAD_PROBE_TYPE_BUFFER, turn_track,
                      GSIZE_TO_POINTER(static_cast<gsize>(keyframe.orientation)), nullptr);
  }
  output_.start(gst::Handle<GstCaps>(gst_caps_from_string(keyframe.caps->c_str())).get(),
                kWaitingBytes);
}

Mp4File::~Mp4File() {
  store_.settle(path(), reserved_bytes_);
}

void Mp4File::add(const Backlog::Entry& entry, const Cadence& cadence) {
  const std::shared_ptr<const Packet>& packet = entry.packet;
  // In an open group of pictures, these lean on frames from before the clip.
  if (packet->pts_ns < first_pts_ns_) return;
  if (!output_.wait_for_room(gst::kDiskPatience))
    throw std::runtime_error("the disk takes nothing");
  const std::uint64_t bytes = packet->bytes.size() + kBytesPerPacket +
                              (packet->is_keyframe ? kBytesPerKeyframe : 0) +
                              (reserved_bytes_ == 0 ? kBytesPerFile : 0);
  reserved_bytes_ += bytes;
  store_.reserve(bytes);

  const std::int64_t pts_ns = packet->pts_ns - first_pts_ns_ + lead_ns_;
  dts_ns_ = next_dts_ns(pts_ns, cadence);
  auto buffer = gst::wrap(packet->bytes, packet);
  buffer->dts = *dts_ns_;
  buffer->pts = std::max(pts_ns, *dts_ns_);
  buffer->duration = cadence.step_ns;
  if (!packet->is_keyframe) GST_BUFFER_FLAG_SET(buffer.get(), GST_BUFFER_FLAG_DELTA_UNIT);
  output_.push(std::move(buffer));
  last_pts_ns_ = std::max(last_pts_ns_, packet->pts_ns);
}

/// MP4 needs times of decoding, and RTP and Matroska carry none. The times of showing serve, sorted
/// and as many packets late as the stream reorders.
std::int64_t Mp4File::next_dts_ns(std::int64_t pts_ns, const Cadence& cadence) {
  unspent_ns_.insert(pts_ns);
  std::int64_t dts_ns = 0;
  if (unspent_ns_.size() > cadence.reorder_depth) {
    dts_ns = unspent_ns_.extract(unspent_ns_.begin()).value();
  } else if (dts_ns_) {
    dts_ns = std::min(*dts_ns_ + cadence.step_ns, *unspent_ns_.begin() - kMinStepNs);
  }
  return dts_ns_ ? std::max(dts_ns, *dts_ns_ + kMinStepNs) : dts_ns;
}

void Mp4File::finish() {
  if (!output_.wait_for_end(gst::kDiskPatience)) throw std::runtime_error("the disk takes nothing");
}

}  // namespace penstock
