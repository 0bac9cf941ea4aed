#include "plugins/sources/rtsp/description.hpp"

#include <gst/sdp/sdp.h>

#include <algorithm>
#include <array>

#include "pipeline/api/log.hpp"
#include "pipeline/api/param.hpp"
#include "pipeline/api/source.hpp"

namespace penstock::rtsp {
namespace {

std::string text_of(const char* text) {
  return text ? text : "";
}

std::string field_of(const GstCaps* format, const char* name) {
  return text_of(gst_structure_get_string(gst_caps_get_structure(format, 0), name));
}

/// Most servers expect the control at the very end, even behind a query. One whose base has a slash
/// before the query means it to go there.
std::vector<std::string> urls_for(const std::string& base, const std::string& control) {
  if (control.empty() || control == "*") return {base};
  if (is_uri(control)) return {control};
  const auto appended = [&](const std::string& start) {
    if (control.starts_with('?')) return start + control;
    return concat(start, start.ends_with('/') ? "" : "/", control.substr(control.starts_with('/')));
  };
  std::vector<std::string> urls{appended(base)};
  const std::size_t query = base.find('?');
  if (query != std::string::npos && control.find('?') == std::string::npos) {
    const std::string path = base.substr(0, query);
    const bool is_likelier = path.ends_with('/') && !base.ends_with('/');
    urls.insert(is_likelier ? urls.begin() : urls.end(), appended(path) + base.substr(query));
  }
  if (control.starts_with('/')) urls.push_back(resolve(base, control));
  return urls;
}

std::map<int, gst::Handle<GstCaps>> formats_of(const GstSDPMessage* session,
                                               const GstSDPMedia* track, std::string_view media) {
  // These go along with a track's real format, and may be the first to arrive.
  constexpr std::array kCompanions{"CN", "TELEPHONE-EVENT", "RTX", "RED", "ULPFEC"};
  constexpr int kComfortNoise = 13;
  std::map<int, gst::Handle<GstCaps>> formats;
  for (guint index = 0; index < gst_sdp_media_formats_len(track); ++index) {
    const double number = number_after("", text_of(gst_sdp_media_get_format(track, index)), -1);
    if (number < 0 || number > 127 || number == kComfortNoise) continue;
    const auto type = static_cast<int>(number);
    gst::Handle<GstCaps> caps(gst_sdp_media_get_caps_from_media(track, type));
    if (!caps || !carries(caps.get(), media) ||
        std::ranges::count(kCompanions, field_of(caps.get(), "encoding-name")) > 0) {
      continue;
    }
    // Depayloaders read some attributes, such as the size of a large JPEG.
    gst_sdp_message_attributes_to_caps(session, caps.get());
    gst_sdp_media_attributes_to_caps(track, caps.get());
    gst_structure_set_name(gst_caps_get_structure(caps.get(), 0), "application/x-rtp");
    formats[type] = std::move(caps);
  }
  return formats;
}

}  // namespace

bool is_transport_stream(const GstCaps* format) {
  constexpr int kTransportStream = 33;  // A static type needs no name.
  int type = 0;
  gst_structure_get_int(gst_caps_get_structure(format, 0), "payload", &type);
  return type == kTransportStream || field_of(format, "encoding-name") == "MP2T";
}

bool carries(const GstCaps* format, std::string_view media) {
  return field_of(format, "media") == media || is_transport_stream(format);
}

Description read_description(const Message& reply, const std::string& url, std::string_view media) {
  if (reply.body.empty()) {
    throw SourceError(SourceState::unreachable, "the server does not describe the stream");
  }
  GstSDPMessage* session = nullptr;
  gst_sdp_message_new(&session);
  const std::unique_ptr<GstSDPMessage, decltype(&gst_sdp_message_free)> owner(session,
                                                                              gst_sdp_message_free);
  gst_sdp_message_parse_buffer(reinterpret_cast<const guint8*>(reply.body.data()),
                               static_cast<guint>(reply.body.size()), session);

  std::string base = reply.header("Content-Base");
  if (base.empty()) base = reply.header("Content-Location");
  base = resolve(url, base);
  const std::string control = text_of(gst_sdp_message_get_attribute_val(session, "control"));
  if (is_uri(control)) base = control;

  std::string refusal = concat("the input has no ", media);
  for (guint index = 0; index < gst_sdp_message_medias_len(session); ++index) {
    const GstSDPMedia* track = gst_sdp_message_get_media(session, index);
    auto formats = formats_of(session, track, media);
    if (formats.empty()) continue;
    if (text_of(gst_sdp_media_get_proto(track)).starts_with("RTP/SAVP")) {
      refusal = concat("the ", media, " is SRTP, which needs transport = \"udp\" or a launch");
      continue;
    }
    return {base, urls_for(base, text_of(gst_sdp_media_get_attribute_val(track, "control"))),
            std::move(formats), text_of(gst_sdp_message_get_attribute_val(session, "range"))};
  }
  throw SourceError(SourceState::unsupported, refusal);
}

std::string resolve(const std::string& base, const std::string& reference) {
  if (reference.empty()) return base;
  if (is_uri(reference)) return reference;
  const std::string path = base.substr(0, base.find('?'));
  const std::size_t root = path.find('/', path.find("://") + 3);
  if (reference.starts_with('/')) return path.substr(0, root) + reference;
  return concat(path.substr(0, root == std::string::npos ? root : path.rfind('/')), '/', reference);
}

}  // namespace penstock::rtsp
