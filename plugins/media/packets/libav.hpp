#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>
}

#include <memory>

namespace penstock::media {

struct AvRelease {
  void operator()(AVCodecContext* context) const { avcodec_free_context(&context); }
  void operator()(AVCodecParserContext* parser) const { av_parser_close(parser); }
  void operator()(AVFrame* frame) const { av_frame_free(&frame); }
  void operator()(AVPacket* packet) const { av_packet_free(&packet); }
  void operator()(SwsContext* context) const { sws_freeContext(context); }
};

/// Owns an object of FFmpeg's libraries.
template <class T>
using Av = std::unique_ptr<T, AvRelease>;

/// Keeps those libraries' log off standard error, and listens to it on this thread while it lives.
/// Most decoders tell of a patched picture nowhere else.
class AvLog {
 public:
  AvLog();
  AvLog(const AvLog&) = delete;
  AvLog& operator=(const AvLog&) = delete;
  ~AvLog();

  bool told_of_damage() const { return told_of_damage_; }

 private:
  static void hear(void* object, int level, const char* format, va_list arguments);

  bool told_of_damage_ = false;
};

}  // namespace penstock::media
