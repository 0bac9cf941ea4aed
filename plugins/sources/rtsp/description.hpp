#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "plugins/sources/gstreamer/handles.hpp"
#include "plugins/sources/rtsp/framer.hpp"

namespace penstock::rtsp {

/// The one track that we take of what a server describes.
struct Description {
  std::string session_url;  ///< For PLAY, keep-alives and TEARDOWN.
  /// For SETUP. Servers differ in how a relative URL joins its base, so each is tried in turn.
  std::vector<std::string> track_urls;
  std::map<int, gst::Handle<GstCaps>> formats;  ///< By payload type. Never empty.
  std::string range;                            ///< As in `npt=0-12.5`, or empty.
};

bool is_transport_stream(const GstCaps* format);

/// Whether RTP of this format may hold `media`, which is `video` or `audio`.
bool carries(const GstCaps* format, std::string_view media);

/// Takes the first track that carries `media`, from the reply to a DESCRIBE of `url`. Throws
/// `SourceError`.
Description read_description(const Message& reply, const std::string& url, std::string_view media);

/// `reference` as a link would be followed from `base`. Nothing in either is unescaped.
std::string resolve(const std::string& base, const std::string& reference);

}  // namespace penstock::rtsp
