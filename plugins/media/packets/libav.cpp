#include "plugins/media/packets/libav.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <string_view>
#include <utility>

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

bool is_about_metadata(std::string_view message) {
  return std::ranges::any_of(std::array{"AMF", "etadata", "ID3", "APE "}, [&](const char* sign) {
    return message.find(sign) != std::string_view::npos;
  });
}

/// A transport stream's demuxer says the first, and an MXF's the second.
bool is_about_break(std::string_view message) {
  return message.starts_with("Continuity check") || message.starts_with("edit unit sync lost");
}

/// In the order of `Codec`.
constexpr std::array kIds{AV_CODEC_ID_H264,       AV_CODEC_ID_HEVC,  AV_CODEC_ID_VP8,
                          AV_CODEC_ID_VP9,        AV_CODEC_ID_AV1,   AV_CODEC_ID_MPEG1VIDEO,
                          AV_CODEC_ID_MPEG2VIDEO, AV_CODEC_ID_MPEG4, AV_CODEC_ID_MJPEG};

}  // namespace

Codec codec_of(AVCodecID id) {
  return static_cast<Codec>(std::ranges::find(kIds, id) - kIds.begin());
}

AVCodecID id_of(Codec codec) {
  return kIds.at(static_cast<std::size_t>(codec));
}

Av<AVCodecParameters> copy_of(const AVCodecParameters& parameters) {
  Av<AVCodecParameters> copy(avcodec_parameters_alloc());
  if (!copy || avcodec_parameters_copy(copy.get(), &parameters) < 0) throw std::bad_alloc();
  return copy;
}

std::string av_text_of(int status) {
  std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
  return av_make_error_string(text.data(), text.size(), status);
}

// Each time, since GStreamer's libav plugin sets a callback of its own when it loads.
AvLog::AvLog(const void* speaker, std::function<void()> on_break)
    : outer_(std::exchange(listener, this)), speaker_(speaker), on_break_(std::move(on_break)) {
  av_log_set_callback(hear);
}

AvLog::~AvLog() {
  listener = outer_;
}

void AvLog::hear(void* object, int level, const char* format, va_list arguments) {
  if (!listener) return;
  if (object == listener->speaker_ && listener->on_break_ && is_about_break(format)) {
    listener->on_break_();
  }
  if (level > AV_LOG_INFO) return;
  if (object && object == listener->speaker_ && level <= AV_LOG_ERROR && listener->error_.empty() &&
      !is_about_metadata(format)) {
    std::array<char, 160> text{};
    std::vsnprintf(text.data(), text.size(), format, arguments);
    // It may quote the file, whose bytes need be no text.
    const auto is_shown = [](char letter) { return letter >= ' ' && letter <= '~'; };
    std::ranges::copy_if(std::string_view(text.data()), std::back_inserter(listener->error_),
                         is_shown);
  }
  const auto is_in_it = [text = std::string_view(format)](const char* sign) {
    return text.find(sign) != std::string_view::npos;
  };
  if (std::ranges::any_of(kSignsOfDamage, is_in_it)) listener->told_of_damage_ = true;
}

}  // namespace penstock::media
