#include "plugins/sources/gstreamer/buffering_limit.hpp"

#include <gst/video/video.h>

#include <algorithm>
#include <atomic>

#include "pipeline/api/log.hpp"
#include "plugins/sources/gstreamer/installation.hpp"
#include "plugins/sources/gstreamer/signals.hpp"

namespace penstock::gst {
namespace {

/// Several times a camera's largest frame, and a minute of 8 Mb/s while a keyframe is awaited.
constexpr std::uint64_t kLiveLimitBytes = 64 << 20;
/// A file may hold a lossless picture of the largest size, or an index of many hours.
constexpr std::uint64_t kFileLimitBytes = 256 << 20;
/// What holding a buffer costs beside its bytes, which counts when fragments are tiny.
constexpr std::uint64_t kBufferOverheadBytes = 256;
constexpr int kMaxSide = 8192;

constexpr int kPushedData =
    GST_PAD_PROBE_TYPE_PUSH | GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_BUFFER_LIST;

bool collects(GstElement* element) {
  const std::string_view factory = factory_of(element);
  // These collect a frame of the size that the `launch` states, and tell it only afterwards.
  if (factory == "rawvideoparse" || factory == "unalignedvideoparse" || factory == "videoparse") {
    return false;
  }
  // Decoders of still pictures find a picture's end by themselves.
  return factory == "typefind" ||
         is_a(element, GST_ELEMENT_FACTORY_TYPE_DEPAYLOADER | GST_ELEMENT_FACTORY_TYPE_PARSER |
                           GST_ELEMENT_FACTORY_TYPE_DEMUXER) ||
         is_a(element, GST_ELEMENT_FACTORY_TYPE_DECODER | GST_ELEMENT_FACTORY_TYPE_MEDIA_IMAGE);
}

std::uint64_t weight_of(GstPadProbeInfo* info) {
  if (!(info->type & GST_PAD_PROBE_TYPE_BUFFER_LIST)) {
    return gst_buffer_get_size(gst_pad_probe_info_get_buffer(info)) + kBufferOverheadBytes;
  }
  GstBufferList* list = gst_pad_probe_info_get_buffer_list(info);
  return gst_buffer_list_calculate_size(list) + gst_buffer_list_length(list) * kBufferOverheadBytes;
}

/// The size of the raw frames that the element says it will give, or 0.
std::uint64_t raw_frame_bytes(GstElement* element) {
  std::uint64_t largest = 0;
  const auto visit = [](GstElement*, GstPad* pad, gpointer data) -> gboolean {
    const Handle<GstCaps> caps(gst_pad_get_current_caps(pad));
    GstVideoInfo info;
    if (caps && gst_structure_has_name(gst_caps_get_structure(caps.get(), 0), "video/x-raw") &&
        gst_video_info_from_caps(&info, caps.get()) &&
        std::max(info.width, info.height) <= kMaxSide) {
      auto& bytes = *static_cast<std::uint64_t*>(data);
      bytes = std::max<std::uint64_t>(bytes, info.size);
    }
    return TRUE;
  };
  gst_element_foreach_src_pad(element, visit, &largest);
  return largest;
}

}  // namespace

void limit_buffering(Playback& playback, GstElement* element) {
  const Handle<GstPad> sink = collects(element) ? pad_of(element, "sink") : nullptr;
  if (!sink) return;
  const auto taken = std::make_shared<std::atomic<std::uint64_t>>(0);
  playback.probe(sink.get(), kPushedData, [&playback, element, taken](GstPadProbeInfo* info) {
    // What came before counts, so that one buffer of any size is let in.
    const std::uint64_t bytes = taken->fetch_add(weight_of(info), std::memory_order_relaxed);
    const std::uint64_t limit = playback.is_live() ? kLiveLimitBytes : kFileLimitBytes;
    if (bytes <= limit || bytes <= limit + raw_frame_bytes(element) * 5 / 4)
      return GST_PAD_PROBE_OK;
    throw SourceError(SourceState::failed,
                      concat("data arrives, but ", limit >> 20,
                             " MiB of it hold no whole frame (in ", factory_of(element), ")"));
  });
  const auto watch = [&playback, taken](GstPad* pad) {
    playback.probe(pad, kPushedData, [taken](GstPadProbeInfo*) {
      taken->store(0, std::memory_order_relaxed);
      return GST_PAD_PROBE_OK;
    });
  };
  for (const GList* each = element->srcpads; each; each = each->next) watch(GST_PAD(each->data));
  on_signal<GstPad*>(playback, element, "pad-added", watch);
}

}  // namespace penstock::gst
