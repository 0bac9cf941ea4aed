#include "plugins/sources/video/nvdec.hpp"

#include <gst/video/video.h>

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "pipeline/api/log.hpp"
#include "plugins/sources/gstreamer/properties.hpp"
#include "plugins/sources/gstreamer/stamps.hpp"
#include "plugins/sources/video/frame_format.hpp"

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

/// When `decodebin` tries a factory. Parsers stay in front, and then give the form of stream that
/// the first decoder asks for.
enum class Turn : std::uint8_t { no_decoder, best, other_nvdec, software, never };

struct Wish {
  const Playback& playback;
  int gpu;
};

/// GStreamer 1.22 has two decoders for most codecs. The stateless one keeps every frame through a
/// change of size and pairs fields rightly, but holds each H.264 frame back until the next has
/// come.
Turn turn_of(GstElementFactory* factory, const GstStructure* stream, const Wish& wish) {
  if (!gst_element_factory_list_is_type(factory, GST_ELEMENT_FACTORY_TYPE_HARDWARE)) {
    const bool decodes =
        gst_element_factory_list_is_type(factory, GST_ELEMENT_FACTORY_TYPE_DECODER);
    return decodes ? Turn::software : Turn::no_decoder;
  }
  const auto [width, height] = size_of(stream);
  // The driver wants even sizes, which GStreamer does not see to.
  if ((width | height) % 2 != 0 || !is_nvdec(factory) || !serves(factory, wish.gpu))
    return Turn::never;
  const gchar* interlacing = gst_structure_get_string(stream, "interlace-mode");
  const bool is_urgent = wish.playback.is_live() &&
                         gst_structure_has_name(stream, "video/x-h264") &&
                         (!interlacing || g_str_equal(interlacing, "progressive"));
  const bool is_stateless =
      std::string_view(GST_OBJECT_NAME(factory)).find("slde") != std::string::npos;
  return is_stateless != is_urgent ? Turn::best : Turn::other_nvdec;
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"  // The signal's own type is.

GValueArray* sorted(GstElement* /*decodebin*/, GstPad* /*pad*/, GstCaps* caps,
                    GValueArray* candidates, gpointer wish) {
  std::multimap<Turn, const GValue*> by_turn;
  for (const GValue& each : std::span(candidates->values, candidates->n_values)) {
    by_turn.emplace(turn_of(static_cast<GstElementFactory*>(g_value_get_object(&each)),
                            gst_caps_get_structure(caps, 0), *static_cast<Wish*>(wish)),
                    &each);
  }
  by_turn.erase(Turn::never);
  GValueArray* result = g_value_array_new(candidates->n_values);
  for (const auto& [turn, candidate] : by_turn) g_value_array_append(result, candidate);
  return result;
}

#pragma GCC diagnostic pop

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

/// After 1.22, a decoder that the driver refuses counts as a damaged packet, of which any number is
/// forgiven. So from a camera's first keyframe to its first picture, none must be.
void forgive_errors(GstElement* decoder, bool forgives) {
  guint major = 0;
  guint minor = 0;
  guint unused = 0;
  gst_version(&major, &minor, &unused, &unused);
  if (minor > 22) g_object_set(decoder, "max-errors", forgives ? -1 : 0, nullptr);
}

}  // namespace

bool has_nvdec() {
  return !nvdec_names().empty();
}

void load_nvdec() {
  if (GstPlugin* plugin = gst_plugin_load_by_name(kPlugin)) gst_object_unref(plugin);
}

void prefer_nvdec(const Playback& playback, GstElement* decodebin, int gpu) {
  g_signal_connect_data(
      decodebin, "autoplug-sort", G_CALLBACK(sorted), new Wish{playback, gpu},
      [](gpointer wish, GClosure*) { delete static_cast<Wish*>(wish); }, GConnectFlags{});
}

void set_up_nvdec(Playback& playback, GstElement* decoder) {
  const Handle<GstPad> input = pad_of(decoder, "sink");
  // In 1.22, a gap before the first picture crashes the decoders that are not stateless.
  playback.probe(input.get(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, [](GstPadProbeInfo* info) {
    const bool is_gap = GST_EVENT_TYPE(gst_pad_probe_info_get_event(info)) == GST_EVENT_GAP;
    return is_gap ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
  });
  if (!playback.is_live()) return;
  set_default(decoder, "max-display-delay", "0");
  // It makes grey pictures of what a camera sends before its first keyframe. It must see that all
  // the same, since the parameter sets may come only there.
  const auto key_pts =
      std::make_shared<std::optional<GstClockTime>>();  // One thread feeds and decodes.
  playback.probe(input.get(), GST_PAD_PROBE_TYPE_BUFFER, [=](GstPadProbeInfo* info) {
    const GstBuffer* packet = gst_pad_probe_info_get_buffer(info);
    if (!is_keyframe(packet)) return GST_PAD_PROBE_OK;
    *key_pts = GST_BUFFER_PTS_IS_VALID(packet) ? packet->pts : 0;
    forgive_errors(decoder, false);
    return GST_PAD_PROBE_REMOVE;
  });
  playback.probe(
      pad_of(decoder, "src").get(), GST_PAD_PROBE_TYPE_BUFFER, [=](GstPadProbeInfo* info) {
        const bool has_begun = *key_pts && gst_pad_probe_info_get_buffer(info)->pts >= **key_pts;
        if (has_begun) forgive_errors(decoder, true);
        return has_begun ? GST_PAD_PROBE_REMOVE : GST_PAD_PROBE_DROP;
      });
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
