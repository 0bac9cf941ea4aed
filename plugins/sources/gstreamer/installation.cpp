#include "plugins/sources/gstreamer/installation.hpp"

#include <gio/gio.h>

#include <algorithm>
#include <array>
#include <span>

#include "pipeline/api/log.hpp"
#include "plugins/sources/gstreamer/playlists.hpp"
#include "plugins/sources/gstreamer/secrets.hpp"

namespace penstock::gst {
namespace {

constexpr const char* kCore = "libgstreamer1.0-0";
constexpr const char* kBase = "gstreamer1.0-plugins-base";
constexpr const char* kGood = "gstreamer1.0-plugins-good";
constexpr const char* kBad = "gstreamer1.0-plugins-bad";
constexpr const char* kUgly = "gstreamer1.0-plugins-ugly";
constexpr const char* kLibav = "gstreamer1.0-libav";

struct Part {
  const char* name;               ///< Of an element, a media type or a URI scheme.
  const char* package;            ///< In Debian and Ubuntu.
  const char* purpose = nullptr;  ///< If set, `diagnose` looks for it.
};

constexpr auto kElements = std::to_array<Part>({
    {"filesrc", kCore, "files"},
    {"uridecodebin", kBase, "any uri"},
    {"videoconvert", kBase, "any video"},
    {"videotestsrc", kBase, "test pictures"},
    {"audioconvert", kBase, "any audio"},
    {"wavparse", kGood, "WAV"},
    {"qtdemux", kGood, "MP4 and MOV"},
    {"matroskademux", kGood, "Matroska and WebM"},
    {"tsdemux", kBad, "MPEG-TS"},
    {"h264parse", kBad, "H.264 streams"},
    {"h265parse", kBad, "H.265 streams"},
    {"rtspsrc", kGood, "RTSP cameras"},
    {"souphttpsrc", kGood, "HTTP"},
    {"v4l2src", kGood, "USB cameras"},
    {"fakesink", kCore},
    {"identity", kCore},
    {"decodebin", kBase},
    {"audiotestsrc", kBase},
    {"alsasrc", "gstreamer1.0-alsa"},
    {"pulsesrc", kGood},
    {"compositor", kBase},
    {"videorate", kBase},
    {"videoscale", kBase},
    {"jpegdec", kGood},
    {"rtph264depay", kGood},
    {"rtph265depay", kGood},
    {"udpsrc", kGood},
    {"openh264dec", kBad},
    {"srtsrc", kBad},
    {"x264enc", kUgly},
    {"avdec_h264", kLibav},
    {"avdec_h265", kLibav},
});

constexpr auto kMediaTypes = std::to_array<Part>({
    {"video/x-h263", kLibav},
    {"video/quicktime", kGood},
    {"video/x-matroska", kGood},
    {"video/webm", kGood},
    {"video/x-msvideo", kGood},
    {"video/x-flv", kGood},
    {"video/mpegts", kBad},
    {"video/x-ivf", kBad},
});

constexpr auto kSchemes = std::to_array<Part>({
    {"rtsp", kGood},
    {"rtsps", kGood},
    {"http", kGood},
    {"https", kGood},
    {"udp", kGood},
    {"v4l2", kGood},
    {"rtmp", kBad},
    {"srt", kBad},
});

std::string advice(std::span<const Part> parts, std::string_view name) {
  const auto part =
      std::ranges::find_if(parts, [&](const Part& each) { return each.name == name; });
  return part == parts.end() ? "" : concat("; install ", part->package);
}

/// GLib deadlocks if one thread registers a type that has an interface while another sets up a
/// class that names that type: each holds the lock that the other needs. These are the types of GIO
/// that its own classes and GStreamer's name, so they are registered before sources can race.
void register_shared_types() {
  g_type_ensure(G_TYPE_SOCKET_ADDRESS);
  g_type_ensure(G_TYPE_SOCKET);
}

}  // namespace

void start() {
  static const Handle<GError> failure = [] {
    take_over_logs();
    register_shared_types();
    GError* error = nullptr;
    if (gst_init_check(nullptr, nullptr, &error)) {
      set_up_playlists();
      // `autovideosink` would try it, and with no frame buffer it crashes the process.
      never_choose("dfbvideosink");
    }
    return Handle<GError>(error);
  }();
  if (failure) {
    throw SourceError(SourceState::failed, concat("GStreamer cannot start: ", failure->message));
  }
}

void never_choose(const char* factory) {
  const Handle<GstElementFactory> found(gst_element_factory_find(factory));
  if (found) gst_plugin_feature_set_rank(GST_PLUGIN_FEATURE(found.get()), GST_RANK_NONE);
}

Handle<GstElement> make_element(const char* factory) {
  Handle<GstElement> element = adopt(gst_element_factory_make(factory, nullptr));
  if (!element) throw SourceError(SourceState::unsupported, missing_element(factory));
  return element;
}

std::string_view factory_of(GstElement* element) {
  GstElementFactory* factory = gst_element_get_factory(element);
  return factory ? GST_OBJECT_NAME(factory) : "";
}

bool is_a(GstElement* element, GstElementFactoryListType kind) {
  GstElementFactory* factory = gst_element_get_factory(element);
  return factory && gst_element_factory_list_is_type(factory, kind);
}

std::string missing_element(std::string_view factory) {
  return concat("GStreamer has no element \"", factory, '"', advice(kElements, factory));
}

std::string missing_decoder(std::string_view media_type, std::string_view description) {
  return concat("GStreamer has no ", description, " for ", media_type,
                advice(kMediaTypes, media_type));
}

std::string missing_protocol(std::string_view scheme) {
  return concat("GStreamer has no element that reads ", scheme, " URIs", advice(kSchemes, scheme));
}

std::vector<Finding> diagnose() {
  try {
    start();
  } catch (const SourceError& error) {
    return {{"GStreamer", false, error.what()}};
  }
  std::vector<Finding> findings{{"GStreamer", true, Handle<gchar>(gst_version_string()).get()}};
  for (const Part& part : kElements) {
    if (!part.purpose) continue;
    const bool present = Handle<GstElementFactory>(gst_element_factory_find(part.name)) != nullptr;
    findings.push_back({part.name, present,
                        concat("for ", part.purpose, present ? "" : advice(kElements, part.name))});
  }
  return findings;
}

}  // namespace penstock::gst
