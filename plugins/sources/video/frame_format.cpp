#include "plugins/sources/video/frame_format.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "pipeline/api/log.hpp"
#include "pipeline/api/source.hpp"
#include "plugins/media/packets/coded_frame.hpp"

namespace penstock::gst {
namespace {

struct Accepted {
  GstVideoFormat theirs;
  PixelFormat ours;
};

constexpr auto kAccepted = std::to_array<Accepted>({
    {GST_VIDEO_FORMAT_I420, PixelFormat::i420},
    {GST_VIDEO_FORMAT_NV12, PixelFormat::nv12},
    {GST_VIDEO_FORMAT_YV12, PixelFormat::i420},
    {GST_VIDEO_FORMAT_RGB, PixelFormat::rgb},
    {GST_VIDEO_FORMAT_BGR, PixelFormat::bgr},
    {GST_VIDEO_FORMAT_RGBx, PixelFormat::rgbx},
    {GST_VIDEO_FORMAT_RGBA, PixelFormat::rgbx},
    {GST_VIDEO_FORMAT_BGRx, PixelFormat::bgrx},
    {GST_VIDEO_FORMAT_BGRA, PixelFormat::bgrx},
    {GST_VIDEO_FORMAT_xRGB, PixelFormat::xrgb},
    {GST_VIDEO_FORMAT_ARGB, PixelFormat::xrgb},
    {GST_VIDEO_FORMAT_xBGR, PixelFormat::xbgr},
    {GST_VIDEO_FORMAT_ABGR, PixelFormat::xbgr},
    {GST_VIDEO_FORMAT_GRAY8, PixelFormat::gray},
});

}  // namespace

// `GstVideoInfo` has a guess in place of a missing tag, and that differs between versions.
GstVideoColorimetry tagged_colors(const GstStructure* fields) {
  GstVideoColorimetry tagged{};
  if (const char* text = gst_structure_get_string(fields, "colorimetry")) {
    gst_video_colorimetry_from_string(&tagged, text);
  }
  return tagged;
}

std::optional<ColorMatrix> matrix_of(const GstVideoColorimetry& tagged) {
  return media::matrix_of(static_cast<int>(gst_video_color_matrix_to_iso(tagged.matrix)));
}

Handle<GstCaps> accepted_caps(int families) {
  std::array<GstVideoFormat, kAccepted.size()> formats{};
  guint count = 0;
  for (const Accepted& format : kAccepted) {
    if (gst_video_format_get_info(format.theirs)->flags & families) {
      formats.at(count++) = format.theirs;
    }
  }
  return Handle<GstCaps>(gst_video_make_raw_caps(formats.data(), count));
}

StatedSize size_of(const GstStructure* fields) {
  StatedSize size;
  gst_structure_get_int(fields, "width", &size.width);
  gst_structure_get_int(fields, "height", &size.height);
  return size;
}

void check_size(const GstCaps* caps) {
  const auto [width, height] = size_of(gst_caps_get_structure(caps, 0));
  media::check_size(width, height);
}

GstVideoInfo video_info_of(const GstCaps* caps) {
  check_size(caps);
  const GstStructure* fields = gst_caps_get_structure(caps, 0);
  GstVideoInfo info;
  if (!gst_structure_has_name(fields, "video/x-raw") || !gst_video_info_from_caps(&info, caps)) {
    throw SourceError(SourceState::unsupported,
                      concat("the input has no video: it gives ", gst_structure_get_name(fields)));
  }
  return info;
}

FrameFormat frame_format_of(const GstCaps* caps) {
  const GstVideoInfo info = video_info_of(caps);
  const auto* accepted = std::ranges::find(kAccepted, info.finfo->format, &Accepted::theirs);
  if (accepted == kAccepted.end()) {
    throw SourceError(SourceState::unsupported, concat("cannot convert from ", info.finfo->name));
  }
  const GstVideoColorimetry tagged = tagged_colors(gst_caps_get_structure(caps, 0));
  return {
      .width = static_cast<std::uint32_t>(info.width),
      .height = static_cast<std::uint32_t>(info.height),
      .pixels = accepted->ours,
      .matrix = matrix_of(tagged).value_or(media::usual_matrix(info.height)),
      .full_range = GST_VIDEO_INFO_IS_YUV(&info) ? tagged.range == GST_VIDEO_COLOR_RANGE_0_255
                                                 : tagged.range != GST_VIDEO_COLOR_RANGE_16_235,
  };
}

Orientation turned(Orientation orientation, int degrees) {
  using enum Orientation;
  // In each row, a step to the right is a quarter turn.
  constexpr std::array kCycles{std::array{upright, rotate_90, rotate_180, rotate_270},
                               std::array{flip_horizontal, transverse, flip_vertical, transpose}};
  const auto& cycle = kCycles.at(orientation < flip_horizontal ? 0 : 1);
  return cycle.at((std::ranges::find(cycle, orientation) - cycle.begin() + degrees / 90) % 4);
}

void read_orientation(GstEvent* event, Orientation& orientation) {
  GstTagList* tags = nullptr;
  gst_event_parse_tag(event, &tags);
  static_assert(static_cast<int>(Orientation::transverse) == GST_VIDEO_ORIENTATION_UR_LL,
                "both list the same eight, in the same order");
  GstVideoOrientationMethod method{};
  if (gst_video_orientation_from_tag(tags, &method)) orientation = static_cast<Orientation>(method);
}

bool locate_planes(std::span<const std::byte> memory, const GstVideoInfo& info,
                   const GstVideoMeta* meta, Item& item) {
  const std::span offsets = meta ? meta->offset : info.offset;
  const std::span strides = meta ? meta->stride : info.stride;
  const guint planes = GST_VIDEO_INFO_N_PLANES(&info);
  std::size_t start = std::numeric_limits<std::size_t>::max();
  std::size_t end = 0;
  for (guint plane = 0; plane < planes; ++plane) {
    // In the accepted formats, plane N has the size of component N.
    const std::size_t rows = GST_VIDEO_INFO_COMP_HEIGHT(&info, plane);
    const int row_bytes =
        GST_VIDEO_INFO_COMP_WIDTH(&info, plane) * GST_VIDEO_INFO_COMP_PSTRIDE(&info, plane);
    if (strides[plane] < row_bytes) return false;
    const std::size_t plane_end = offsets[plane] + rows * strides[plane];
    if (plane_end - strides[plane] + row_bytes > memory.size()) return false;
    start = std::min(start, offsets[plane]);
    end = std::max(end, std::min(plane_end, memory.size()));
  }
  start -= start % 16;  // Uploads like it aligned, as the start of a slot is.

  item.data = memory.data() + start;
  item.bytes = static_cast<std::uint32_t>(end - start);
  for (guint component = 0; component < planes; ++component) {
    const guint plane = GST_VIDEO_INFO_COMP_PLANE(&info, component);  // YV12 has V before U.
    item.planes.offset.at(component) = static_cast<std::uint32_t>(offsets[plane] - start);
    item.planes.pitch.at(component) = static_cast<std::uint32_t>(strides[plane]);
  }
  return true;
}

}  // namespace penstock::gst
