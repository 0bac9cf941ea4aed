#include "plugins/sources/gstreamer/footprint.hpp"

#include <gst/base/gstaggregator.h>
#include <gst/video/video.h>

#include <algorithm>
#include <array>
#include <thread>

#include "pipeline/api/quota.hpp"
#include "plugins/sources/gstreamer/installation.hpp"
#include "plugins/sources/gstreamer/playlists.hpp"
#include "plugins/sources/gstreamer/properties.hpp"
#include "plugins/sources/gstreamer/signals.hpp"

namespace penstock::gst {
namespace {

struct Cost {
  std::uint64_t threads = 0;
  std::uint64_t descriptors = 0;
};

struct Known {
  std::string_view factory;
  Cost cost;
};

/// A pool of raw frames has a pair of sockets.
constexpr std::uint64_t kPoolDescriptors = 2;
/// A streaming thread; and a socket or a device, and what interrupts a wait on that.
constexpr Cost kSource{1, 2};

/// As counted with GStreamer 1.22.
constexpr auto kKnown = std::to_array<Known>({
    {"filesrc", {1, 1}},
    {"fdsrc", {1, 3}},
    {"videotestsrc", {1, kPoolDescriptors}},
    {"audiotestsrc", {1, 0}},
    {"souphttpsrc", {2, 3}},
    {"srtsrc", {4, 4}},
    {"srtclientsrc", {4, 4}},
    {"srtserversrc", {4, 4}},
    {"rtmp2src", {2, 4}},
    {"v4l2src", {1, 4}},
    {"alsasrc", {2, 4}},
    {"pulsesrc", {2, 6}},
    {"queue", {1, 0}},
    {"queue2", {1, 0}},
    {"downloadbuffer", {1, 1}},
    {"rtpsession", {1, 0}},
    {"rtpjitterbuffer", {2, 0}},
});

/// `rtspsrc` makes its parts when the camera answers, too late to keep them from starting, so it is
/// charged for them in advance. For each track, they are RTCP's thread and the jitter buffer's two;
/// over UDP, also two sockets with a thread each. A `launch` may take sound as well.
Cost cost_of_rtspsrc(const Input& input, GstElement* element) {
  constexpr guint kUdpProtocols = 3;
  guint protocols = 0;
  g_object_get(element, "protocols", &protocols, nullptr);
  const bool may_use_udp =
      input.launch.empty() ? input.transport != "tcp" : (protocols & kUdpProtocols) != 0;
  const std::uint64_t tracks = input.launch.empty() ? 1 : 2;
  return {1 + tracks * (may_use_udp ? 5 : 3), 2 + tracks * (may_use_udp ? 8 : 0)};
}

bool is_inside_rtspsrc(GstElement* element) {
  for (GstObject* bin = GST_OBJECT_PARENT(element); bin; bin = GST_OBJECT_PARENT(bin)) {
    if (factory_of(GST_ELEMENT(bin)) == "rtspsrc") return true;
  }
  return false;
}

/// A codec's workers. With one, it works on the thread that feeds it, and 0 means one a core.
std::uint64_t workers_of(GstElement* element) {
  for (const char* name : {"max-threads", "threads", "n-threads"}) {
    if (!has_property(element, name)) continue;
    GValue value = G_VALUE_INIT;
    g_value_init(&value, G_TYPE_UINT64);
    g_object_get_property(G_OBJECT(element), name, &value);
    const std::uint64_t count = g_value_get_uint64(&value);
    if (count == 0) return std::thread::hardware_concurrency();
    return count == 1 ? 0 : count;
  }
  return 0;
}

Cost cost_of(const Input& input, GstElement* element) {
  const std::string_view factory = factory_of(element);
  if (is_inside_rtspsrc(element)) return {};
  if (factory == "rtspsrc") return cost_of_rtspsrc(input, element);
  // It downloads segments and updates on a thread each, and the updates by a source in no bin.
  if (reads_playlists(element)) return {3, 2};
  if (GST_IS_BIN(element)) return {};
  const auto* known = std::ranges::find(kKnown, factory, &Known::factory);
  if (known != kKnown.end()) return known->cost;
  if (GST_OBJECT_FLAG_IS_SET(element, GST_ELEMENT_FLAG_SOURCE)) return kSource;
  // While a decoder agrees on its format, it is offered two pools beside the one that it keeps.
  if (GST_IS_VIDEO_DECODER(element)) return {workers_of(element), 3 * kPoolDescriptors};
  if (GST_IS_AGGREGATOR(element)) return {workers_of(element) + 1, kPoolDescriptors};
  return {workers_of(element), GST_IS_VIDEO_FILTER(element) ? kPoolDescriptors : 0};
}

void take(GstElement* element, std::uint64_t threads, std::uint64_t descriptors) {
  using Charge = std::array<Quota, 2>;
  g_object_weak_ref(
      G_OBJECT(element), [](gpointer charge, GObject*) { delete static_cast<Charge*>(charge); },
      new Charge{Quota(Resource::threads, threads), Quota(Resource::descriptors, descriptors)});
}

}  // namespace

void charge_for(Playback& playback, const Input& input, GstElement* element) {
  Cost cost = cost_of(input, element);
  if (factory_of(element) == "multiqueue") {
    cost.threads = element->numsrcpads;
    on_signal<GstPad*>(playback, element, "pad-added", [element](GstPad* pad) {
      if (GST_PAD_IS_SRC(pad)) take(element, 1, 0);
    });
  }
  if (cost.threads == 0 && cost.descriptors == 0) return;
  try {
    take(element, cost.threads, cost.descriptors);
  } catch (const SourceError&) {
    gst_element_set_locked_state(element, TRUE);
    throw;
  }
}

}  // namespace penstock::gst
