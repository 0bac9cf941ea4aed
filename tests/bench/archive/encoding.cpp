#include "tests/bench/archive/encoding.hpp"

#include <turbojpeg.h>

#include <cstring>

#include "pipeline/api/log.hpp"
#include "plugins/media/packets/libav.hpp"
#include "tests/bench/fleet/traffic.hpp"
#include "tests/support/scratch_folder.hpp"

namespace penstock::bench {
namespace {

constexpr int kJpegQuality = 85;

void check(int status) {
  if (status < 0)
    throw std::runtime_error("cannot write an MP4 file: " + media::av_text_of(status));
}

void close_output(AVFormatContext* output) {
  avio_closep(&output->pb);
  avformat_free_context(output);
}

/// The muxer takes the parameter sets from the first frame, and rewrites the start codes.
void write_mp4(const std::string& path, const Clip& clip, const VideoMode& mode, int frames) {
  AVFormatContext* output = nullptr;
  check(avformat_alloc_output_context2(&output, nullptr, "mp4", nullptr));
  const std::unique_ptr<AVFormatContext, void (*)(AVFormatContext*)> owner(output, close_output);
  AVStream* track = avformat_new_stream(output, nullptr);
  const media::Av<AVPacket> packet(av_packet_alloc());
  if (!track || !packet) throw std::bad_alloc();
  const AVRational frame_time{1, clip.fps};
  track->time_base = frame_time;
  track->codecpar->codec_type = AVMEDIA_TYPE_VIDEO;
  track->codecpar->codec_id = AV_CODEC_ID_H264;
  track->codecpar->width = mode.width;
  track->codecpar->height = mode.height;
  check(avio_open(&output->pb, path.c_str(), AVIO_FLAG_WRITE));
  check(avformat_write_header(output, nullptr));
  for (int frame = 0; frame < frames; ++frame) {
    const std::string& bytes = clip.frames[frame % clip.frames.size()];
    av_packet_unref(packet.get());
    check(av_new_packet(packet.get(), static_cast<int>(bytes.size())));
    std::memcpy(packet->data, bytes.data(), bytes.size());
    packet->pts = packet->dts = frame;
    packet->duration = 1;
    if (frame % clip.group_frames == 0) packet->flags |= AV_PKT_FLAG_KEY;
    av_packet_rescale_ts(packet.get(), frame_time, track->time_base);
    check(av_write_frame(output, packet.get()));
  }
  check(av_write_trailer(output));
}

}  // namespace

std::string mp4_of(const Clip& clip, const VideoMode& mode, int frames) {
  const ScratchFolder folder;
  write_mp4(folder.path("clip.mp4"), clip, mode, frames);
  return folder.read("clip.mp4");
}

std::string jpeg_of(const VideoMode& mode, int frame) {
  const std::size_t pixels = static_cast<std::size_t>(mode.width) * mode.height;
  std::vector<std::uint8_t> nv12(pixels * 3 / 2);
  draw_traffic(mode, frame, nv12);
  // JPEG has its luma from 0 to 255, and a plane each for U and V.
  std::vector<std::uint8_t> planes(nv12.size());
  for (std::size_t k = 0; k < pixels; ++k)
    planes[k] = static_cast<std::uint8_t>((nv12[k] - 16) * 255 / 219);
  for (std::size_t k = 0; k < pixels / 2; ++k)
    planes[pixels + k % 2 * (pixels / 4) + k / 2] = nv12[pixels + k];

  const std::unique_ptr<void, int (*)(tjhandle)> encoder(tjInitCompress(), tjDestroy);
  unsigned long bytes = tjBufSize(mode.width, mode.height, TJSAMP_420);
  std::string file(bytes, '\0');
  auto* start = reinterpret_cast<unsigned char*>(file.data());
  if (!encoder ||
      tjCompressFromYUV(encoder.get(), planes.data(), mode.width, 1, mode.height, TJSAMP_420,
                        &start, &bytes, kJpegQuality, TJFLAG_NOREALLOC) != 0) {
    throw std::runtime_error(concat("cannot make a JPEG: ", tjGetErrorStr2(encoder.get())));
  }
  return file.substr(0, bytes);
}

}  // namespace penstock::bench
