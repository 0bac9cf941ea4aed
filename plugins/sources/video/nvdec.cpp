#include "plugins/sources/video/nvdec.hpp"

#include <gst/video/video.h>

#include <span>
#include <string>
#include <utility>

#include "pipeline/api/log.hpp"
#include "plugins/sources/gstreamer/stamps.hpp"

namespace penstock::gst {
namespace {

constexpr const char* kPlugin = "nvcodec";
constexpr const char* kCudaMemory = "memory:CUDAMemory";

/// JPEG stays in software, which takes the 4:2:2 of most cameras and writes straight into a slot.
bool is_nvdec(GstElementFactory* factory) {
  const gchar* plugin = gst_plugin_feature_get_plugin_name(GST_PLUGIN_FEATURE(factory));
  return g_strcmp0(plugin, kPlugin) == 0 &&
         gst_element_factory_list_is_type(factory, GST_ELEMENT_FACTORY_TYPE_DECODER) &&
         !std::string_view(GST_OBJECT_NAME(factory)).starts_with("nvjpeg");
}

/// A factory serves one GPU, which only an element can name. Making one opens nothing.
bool serves(GstElementFactory* factory, int gpu) {
  const Handle<GstElement> decoder = adopt(gst_element_factory_create(factory, nullptr));
  guint own = G_MAXUINT;
  if (decoder) g_object_get(decoder.get(), "cuda-device-id", &own, nullptr);
  return std::cmp_equal(own, gpu);
}

std::string nvdec_names() {
  std::string names;
  GList* all = gst_registry_get_feature_list_by_plugin(gst_registry_get(), kPlugin);
  for (const GList* each = all; each; each = each->next) {
    if (!GST_IS_ELEMENT_FACTORY(each->data) || !is_nvdec(GST_ELEMENT_FACTORY(each->data))) continue;
    names += concat(names.empty() ? "" : ", ", GST_OBJECT_NAME(each->data));
  }
  gst_plugin_feature_list_free(all);
  return names;
}

G_GNUC_BEGIN_IGNORE_DEPRECATIONS  // The signal's own type is.

    /// Parsers stay in front. They then give the form of stream that the first decoder asks for.
    GValueArray*
    sorted(GstElement* /*decodebin*/, GstPad* /*pad*/, GstCaps* /*caps*/, GValueArray* candidates,
           gpointer data) {
  enum Turn : std::uint8_t { kNoDecoder, kOurs, kSoftware, kNever };
  const auto turn_of = [gpu = GPOINTER_TO_INT(data)](GstElementFactory* factory) {
    if (is_nvdec(factory) && serves(factory, gpu)) return kOurs;
    if (gst_element_factory_list_is_type(factory, GST_ELEMENT_FACTORY_TYPE_HARDWARE)) return kNever;
    return gst_element_factory_list_is_type(factory, GST_ELEMENT_FACTORY_TYPE_DECODER) ? kSoftware
                                                                                       : kNoDecoder;
  };
  GValueArray* result = g_value_array_new(candidates->n_values);
  for (const Turn turn : {kNoDecoder, kOurs, kSoftware}) {
    for (const GValue& candidate : std::span(candidates->values, candidates->n_values)) {
      auto* factory = static_cast<GstElementFactory*>(g_value_get_object(&candidate));
      if (turn_of(factory) == turn) g_value_array_append(result, &candidate);
    }
  }
  return result;
}

G_GNUC_END_IGNORE_DEPRECATIONS

bool is_in_cuda_memory(const GstCaps* caps) {
  return caps && gst_caps_get_size(caps) > 0 &&
         gst_caps_features_contains(gst_caps_get_features(caps, 0), kCudaMemory);
}

/// The element would refuse these, so they are answered in its stead.
bool answer_if_cuda(GstQuery* query) {
  GstCaps* caps = nullptr;
  if (GST_QUERY_TYPE(query) == GST_QUERY_ACCEPT_CAPS) {
    gst_query_parse_accept_caps(query, &caps);
    if (is_in_cuda_memory(caps)) gst_query_set_accept_caps_result(query, TRUE);
  } else if (GST_QUERY_TYPE(query) == GST_QUERY_ALLOCATION) {
    gst_query_parse_allocation(query, &caps, nullptr);
    // With no pool on offer, the decoder uses its own.
    if (is_in_cuda_memory(caps)) {
      gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, nullptr);
    }
  }
  return is_in_cuda_memory(caps);
}

void add_cuda_caps(GstQuery* query) {
  GstCaps* filter = nullptr;
  GstCaps* answer = nullptr;
  gst_query_parse_caps(query, &filter);
  gst_query_parse_caps_result(query, &answer);
  Handle<GstCaps> caps(gst_caps_from_string(concat("video/x-raw(", kCudaMemory, ")").c_str()));
  if (filter) caps.reset(gst_caps_intersect(filter, caps.get()));
  caps.reset(gst_caps_merge(caps.release(), gst_caps_ref(answer)));
  gst_query_set_caps_result(query, caps.get());
}

}  // namespace

bool has_nvdec() {
  return !nvdec_names().empty();
}

void load_nvdec() {
  if (GstPlugin* plugin = gst_plugin_load_by_name(kPlugin)) gst_object_unref(plugin);
}

void prefer_nvdec(GstElement* decodebin, int gpu) {
  g_signal_connect(decodebin, "autoplug-sort", G_CALLBACK(sorted), GINT_TO_POINTER(gpu));
}

void admit_cuda_frames(Playback& playback, GstPad* pad) {
  playback.probe(pad, GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM, [](GstPadProbeInfo* info) {
    GstQuery* query = gst_pad_probe_info_get_query(info);
    const bool is_answered = (info->type & GST_PAD_PROBE_TYPE_PULL) != 0;
    if (is_answered && GST_QUERY_TYPE(query) == GST_QUERY_CAPS) add_cuda_caps(query);
    return !is_answered && answer_if_cuda(query) ? GST_PAD_PROBE_HANDLED : GST_PAD_PROBE_OK;
  });
  playback.probe(pad, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, [](GstPadProbeInfo* info) {
    GstEvent* event = gst_pad_probe_info_get_event(info);
    if (GST_EVENT_TYPE(event) == GST_EVENT_CAPS && is_in_cuda_memory(caps_of(event))) {
      const Handle<GstCaps> plain(gst_caps_copy(caps_of(event)));
      gst_caps_set_features_simple(plain.get(), nullptr);
      info->data = gst_event_new_caps(plain.get());
      gst_event_unref(event);
    }
    return GST_PAD_PROBE_OK;
  });
}

Finding diagnose_nvdec() {
  const std::string names = nvdec_names();
  if (names.empty()) return {"NVDEC", false, concat("with an NVIDIA GPU, ", kHowToGetNvdec)};
  return {"NVDEC", true, names};
}

}  // namespace penstock::gst
