#include "plugins/media/packets/libav.hpp"

#include <algorithm>
#include <array>
#include <string_view>

namespace penstock::media {
namespace {

thread_local AvLog* listener = nullptr;

/// Only messages about the picture's own data count. Many sound cameras send parameter sets or
/// extra data that the decoders complain of at every keyframe.
constexpr std::array kSignsOfDamage{"concealing ",
                                    "error while decoding MB",
                                    "Could not find ref",
                                    "cu_qp_delta",
                                    "CABAC_MAX_BIN",
                                    "Error constructing the frame RPS",
                                    "First slice in a frame missing",
                                    "Previous slice segment missing",
                                    "tex damaged",
                                    "error y=",
                                    "overread "};

}  // namespace

// Each time, since GStreamer's libav plugin sets a callback of its own when it loads.
AvLog::AvLog() {
  av_log_set_callback(hear);
  listener = this;
}

AvLog::~AvLog() {
  listener = nullptr;
}

void AvLog::hear(void* /*object*/, int level, const char* format, va_list /*arguments*/) {
  if (!listener || level > AV_LOG_INFO) return;
  const auto is_in_it = [text = std::string_view(format)](const char* sign) {
    return text.find(sign) != std::string_view::npos;
  };
  if (std::ranges::any_of(kSignsOfDamage, is_in_it)) listener->told_of_damage_ = true;
}

}  // namespace penstock::media
