#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavcodec/bsf.h>
#include <libavformat/avformat.h>
#include <libavutil/avstring.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>
}

#include <functional>
#include <memory>
#include <string>

#include "plugins/media/packets/coded_frame.hpp"

namespace penstock::media {

struct AvRelease {
  void operator()(AVBSFContext* filter) const { av_bsf_free(&filter); }
  void operator()(AVCodecParameters* parameters) const { avcodec_parameters_free(&parameters); }
  void operator()(AVFormatContext* context) const { avformat_close_input(&context); }
  void operator()(AVIOContext* context) const {
    av_freep(static_cast<void*>(&context->buffer));
    avio_context_free(&context);
  }
  void operator()(AVCodecContext* context) const { avcodec_free_context(&context); }
  void operator()(AVCodecParserContext* parser) const { av_parser_close(parser); }
  void operator()(AVFrame* frame) const { av_frame_free(&frame); }
  void operator()(AVPacket* packet) const { av_packet_free(&packet); }
  void operator()(SwsContext* context) const { sws_freeContext(context); }
};

/// Owns an object of FFmpeg's libraries.
template <class T>
using Av = std::unique_ptr<T, AvRelease>;

inline constexpr std::int64_t kMostDecodedPixels =
    std::int64_t{kMaxFrameSide + 64} * (kMaxFrameSide + 64);

/// All that a decoder needs for a codec that we know nothing of.
struct OtherCoding {
  Av<AVCodecParameters> parameters;
  std::string palette;  ///< If the container holds one.
};

Codec codec_of(AVCodecID id);
/// Not for `Codec::other`.
AVCodecID id_of(Codec codec);
Av<AVCodecParameters> copy_of(const AVCodecParameters& parameters);
/// For what a function of theirs has returned.
std::string av_text_of(int status);

/// Keeps those libraries' log off standard error, and listens to it on this thread while it lives.
/// Most decoders tell of a patched picture nowhere else.
class AvLog {
 public:
  /// `on_break` is called when `speaker` finds that a transport stream's counter has jumped.
  explicit AvLog(const void* speaker = nullptr, std::function<void()> on_break = {});
  AvLog(const AvLog&) = delete;
  AvLog& operator=(const AvLog&) = delete;
  ~AvLog();

  bool told_of_damage() const { return told_of_damage_; }
  /// The first error that `speaker` has logged, if any.
  const std::string& error() const { return error_; }

 private:
  static void hear(void* object, int level, const char* format, va_list arguments);

  AvLog* outer_;
  const void* speaker_;
  bool told_of_damage_ = false;
  std::function<void()> on_break_;
  std::string error_;
};

}  // namespace penstock::media
