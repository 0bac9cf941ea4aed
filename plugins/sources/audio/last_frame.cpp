#include "plugins/sources/audio/last_frame.hpp"

#include <utility>

namespace penstock {

void LastFrame::look_at(const AVPacket& packet) {
  std::swap(before_, last_);
  last_.assign(reinterpret_cast<const char*>(packet.data), packet.size);
}

bool LastFrame::is_cut(AVCodecID codec) const {
  constexpr std::size_t kSyncBytes = 2;
  if (last_.empty() || !before_.starts_with(last_.substr(0, kSyncBytes))) return false;
  const media::AvLog quiet;
  const media::Av<AVCodecParserContext> parser(av_parser_init(codec));
  const media::Av<AVCodecContext> context(avcodec_alloc_context3(nullptr));
  if (!parser || !context) return false;
  context->codec_type = AVMEDIA_TYPE_AUDIO;
  context->codec_id = codec;
  // The codec's parser is given whole frames behind it, and reaches into them if it is cut. At a
  // variable rate it may be as long as dozens of its neighbours.
  constexpr std::size_t kLongestFrameBytes = 32 << 10;
  std::string bytes = last_ + before_;
  while (bytes.size() < last_.size() + before_.size() + kLongestFrameBytes) bytes += before_;
  const auto size = static_cast<int>(bytes.size());
  bytes.append(AV_INPUT_BUFFER_PADDING_SIZE, '\0');
  std::uint8_t* frame = nullptr;
  int frame_bytes = 0;
  av_parser_parse2(parser.get(), context.get(), &frame, &frame_bytes,
                   reinterpret_cast<const std::uint8_t*>(bytes.data()), size, 0, 0, 0);
  return std::cmp_greater(frame_bytes, last_.size());
}

}  // namespace penstock
