#include "plugins/sources/video/raw/named_nvdec.hpp"

#include <dlfcn.h>

#include <map>
#include <memory>
#include <mutex>

#include "plugins/sources/gstreamer/installation.hpp"
#include "plugins/sources/gstreamer/properties.hpp"
#include "plugins/sources/gstreamer/stamps.hpp"

namespace penstock::gst {
namespace {

constexpr const char* kDriver = "libcuda.so.1";
/// GStreamer calls this library unstable, and the service runs without it, so it is not linked.
constexpr const char* kGstCuda = "libgstcuda-1.0.so.0";

template <class Function>
Function* find(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW);
  return reinterpret_cast<Function*>(handle ? dlsym(handle, name) : nullptr);
}

/// Null if it cannot be had.
GstContext* wrap_primary_context(int gpu) {
  auto* const get_device = find<int(int*, int)>(kDriver, "cuDeviceGet");
  auto* const retain = find<int(void**, int)>(kDriver, "cuDevicePrimaryCtxRetain");
  auto* const wrap = find<void*(void*, int)>(kGstCuda, "gst_cuda_context_new_wrapped");
  auto* const describe = find<GstContext*(void*)>(kGstCuda, "gst_context_new_cuda_context");
  int device = 0;
  void* primary = nullptr;
  if (!get_device || !retain || !wrap || !describe || get_device(&device, gpu) != 0 ||
      retain(&primary, device) != 0) {
    return nullptr;
  }
  void* wrapped = wrap(primary, device);
  return wrapped ? describe(wrapped) : nullptr;
}

/// It lasts as long as the process.
GstContext* context_of(int gpu) {
  static std::mutex mutex;
  static std::map<int, GstContext*> contexts;
  const std::scoped_lock lock(mutex);
  if (!contexts.contains(gpu)) contexts[gpu] = wrap_primary_context(gpu);
  return contexts[gpu];
}

/// It makes grey pictures of what a camera sends before its first keyframe. It must see that all
/// the same, since the parameter sets may come only there.
void drop_pictures_before_keyframe(Playback& playback, GstElement* decoder) {
  // One thread feeds and decodes.
  const auto key_pts = std::make_shared<std::optional<GstClockTime>>();
  playback.probe(pad_of(decoder, "sink").get(), GST_PAD_PROBE_TYPE_BUFFER,
                 [=](GstPadProbeInfo* info) {
                   const GstBuffer* packet = gst_pad_probe_info_get_buffer(info);
                   if (!is_keyframe(packet)) return GST_PAD_PROBE_OK;
                   *key_pts = GST_BUFFER_PTS_IS_VALID(packet) ? packet->pts : 0;
                   return GST_PAD_PROBE_REMOVE;
                 });
  playback.probe(
      pad_of(decoder, "src").get(), GST_PAD_PROBE_TYPE_BUFFER, [=](GstPadProbeInfo* info) {
        const bool has_begun = *key_pts && gst_pad_probe_info_get_buffer(info)->pts >= **key_pts;
        return has_begun ? GST_PAD_PROBE_REMOVE : GST_PAD_PROBE_DROP;
      });
}

}  // namespace

void set_up_named_nvdec(Playback& playback, GstElement* decoder, std::optional<int> gpu) {
  if (!factory_of(decoder).starts_with("nv")) return;
  if (GstContext* context = gpu ? context_of(*gpu) : nullptr) {
    gst_element_set_context(playback.pipeline(), context);
  }
  // In GStreamer 1.22, a gap before the first picture crashes the decoders that are not stateless.
  playback.probe(pad_of(decoder, "sink").get(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
                 [](GstPadProbeInfo* info) {
                   const bool is_gap =
                       GST_EVENT_TYPE(gst_pad_probe_info_get_event(info)) == GST_EVENT_GAP;
                   return is_gap ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
                 });
  if (!playback.is_live()) return;
  set_default(decoder, "max-display-delay", "0");
  drop_pictures_before_keyframe(playback, decoder);
}

}  // namespace penstock::gst
