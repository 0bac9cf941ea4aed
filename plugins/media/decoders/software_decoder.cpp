// Decoding by libavcodec, on the calling thread alone.

#include <array>
#include <cstring>

#include "pipeline/api/log.hpp"
#include "plugins/media/decoders/decoder.hpp"
#include "plugins/media/packets/libav.hpp"

namespace penstock::media {
namespace {

const AVCodec* find_decoder(Codec codec) {
  constexpr std::array kIds{AV_CODEC_ID_H264,       AV_CODEC_ID_HEVC,  AV_CODEC_ID_VP8,
                            AV_CODEC_ID_VP9,        AV_CODEC_ID_AV1,   AV_CODEC_ID_MPEG1VIDEO,
                            AV_CODEC_ID_MPEG2VIDEO, AV_CODEC_ID_MPEG4, AV_CODEC_ID_MJPEG};
  return avcodec_find_decoder(kIds.at(static_cast<std::size_t>(codec)));
}

/// A picture with a slot for planes of these sizes, each row of which starts on 16 bytes.
Picture lend_planes(const AVFrame& frame, PixelFormat pixels, PictureMemory& memory) {
  Picture picture{.format = {.width = static_cast<std::uint32_t>(frame.width),
                             .height = static_cast<std::uint32_t>(frame.height),
                             .pixels = pixels}};
  Item& item = picture.item;
  for (int plane = 0; plane < (pixels == PixelFormat::i420 ? 3 : 1); ++plane) {
    const int shift = plane > 0 ? 1 : 0;
    const int row_bytes = AV_CEIL_RSHIFT(frame.width, shift) * (pixels == PixelFormat::rgb ? 3 : 1);
    item.planes.offset.at(plane) = item.bytes;
    item.planes.pitch.at(plane) = FFALIGN(row_bytes, 16);
    item.bytes += item.planes.pitch.at(plane) * AV_CEIL_RSHIFT(frame.height, shift);
  }
  item.slot = memory.lend(item.bytes, false);
  item.data = item.slot->memory.data();
  return picture;
}

Picture copy_i420(const AVFrame& frame, PictureMemory& memory) {
  Picture picture = lend_planes(frame, PixelFormat::i420, memory);
  const Planes& planes = picture.item.planes;
  for (int plane = 0; plane < 3; ++plane) {
    const int shift = plane > 0 ? 1 : 0;
    std::byte* to = picture.item.slot->memory.data() + planes.offset.at(plane);
    for (std::ptrdiff_t row = 0; row < AV_CEIL_RSHIFT(frame.height, shift); ++row) {
      std::memcpy(to + row * planes.pitch.at(plane),
                  frame.data[plane] + row * frame.linesize[plane],
                  AV_CEIL_RSHIFT(frame.width, shift));
    }
  }
  return picture;
}

/// By the twin of the kernel that follows the GPU's decoders, so that both give the same bytes.
Picture convert_yuv(const AVFrame& frame, const AVPixFmtDescriptor& layout, PictureMemory& memory) {
  const auto plane = [&](int index) {
    return kernels::SamplePlane{reinterpret_cast<const std::byte*>(frame.data[index]),
                                static_cast<std::size_t>(frame.linesize[index])};
  };
  kernels::ToNv12Args args{.luma = plane(0),
                           .bits = layout.comp[0].depth,
                           .chroma_shift_x = layout.log2_chroma_w,
                           .chroma_shift_y = layout.log2_chroma_h,
                           .width = frame.width,
                           .height = frame.height};
  if (layout.nb_components >= 3) {
    args.u = plane(1);
    args.v = plane(2);
  }
  Picture picture = lend_nv12(args, memory, false);
  kernels::to_nv12_cpu(args);
  return picture;
}

class SoftwareDecoder final : public Decoder {
 public:
  SoftwareDecoder() {
    if (!packet_ || !frame_) throw std::bad_alloc();
  }

  std::string name(Codec codec) const override {
    return codec == Codec::jpeg ? "jpegdec" : concat("avdec_", name_of(codec));
  }

  void decode(const CodedFrame& frame, PictureTaker& taker) override {
    const AvLog log;
    if (!context_ || frame.coding.codec != coding_.codec) open(frame.coding.codec);
    coding_ = frame.coding;
    // Unless H.264 says how far it reorders, libavcodec otherwise finds that out by losing a frame.
    if (frame.may_reorder && coding_.codec == Codec::h264) {
      context_->strict_std_compliance = FF_COMPLIANCE_STRICT;
    }
    is_in_run_ = true;
    if (av_new_packet(packet_.get(), static_cast<int>(frame.bytes().size())) < 0) {
      throw std::bad_alloc();
    }
    std::ranges::copy(frame.bytes(), packet_->data);
    packet_->pts = static_cast<std::int64_t>(frame.number);
    const int status = avcodec_send_packet(context_.get(), packet_.get());
    av_packet_unref(packet_.get());
    // A packet with no picture in it is refused too.
    if (log.told_of_damage() || (status < 0 && frame.is_shown)) taker.note_damage(frame.number);
    give_pictures(taker);
  }

  void drain(PictureTaker& taker) override {
    const AvLog log;
    if (is_in_run_) {
      avcodec_send_packet(context_.get(), nullptr);
      give_pictures(taker);
    }
    abandon();
  }

  void abandon() noexcept override {
    if (std::exchange(is_in_run_, false)) avcodec_flush_buffers(context_.get());
    av_frame_unref(frame_.get());
  }

 private:
  void open(Codec codec) {
    const AVCodec* decoder = find_decoder(codec);
    context_.reset(decoder ? avcodec_alloc_context3(decoder) : nullptr);
    if (context_) {
      context_->thread_count = 1;
      context_->max_pixels = std::int64_t{kMaxFrameSide + 64} * (kMaxFrameSide + 64);
      // Or else it crops less than the stream says, to keep its rows aligned.
      context_->flags |= AV_CODEC_FLAG_UNALIGNED | AV_CODEC_FLAG_OUTPUT_CORRUPT;
      if (avcodec_open2(context_.get(), decoder, nullptr) == 0) return;
    }
    context_.reset();
    throw SourceError(SourceState::unsupported,
                      concat("this build of libavcodec cannot decode ", name_of(codec)));
  }

  void give_pictures(PictureTaker& taker) {
    while (avcodec_receive_frame(context_.get(), frame_.get()) == 0) {
      const auto number = static_cast<std::uint64_t>(frame_->pts);
      if (frame_->decode_error_flags != 0) taker.note_damage(number);
      // It takes any depth that a damaged JPEG header gives, and scales the levels by that.
      const bool is_sound = coding_.codec != Codec::jpeg || context_->bits_per_raw_sample >= 8;
      if (is_sound && taker.show(number)) taker.take(copy_out(*frame_, taker.memory()));
      av_frame_unref(frame_.get());
    }
  }

  Picture copy_out(const AVFrame& frame, PictureMemory& memory) {
    check_size(frame.width, frame.height);
    const auto pixels = static_cast<AVPixelFormat>(frame.format);
    const AVPixFmtDescriptor& layout = *av_pix_fmt_desc_get(pixels);
    const bool is_yuv = (layout.flags & (AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_PAL)) == 0 &&
                        (layout.nb_components == 1 || (layout.flags & AV_PIX_FMT_FLAG_PLANAR) != 0);
    if (!is_yuv) return convert_to_rgb(frame, memory);
    Picture picture = pixels == AV_PIX_FMT_YUV420P || pixels == AV_PIX_FMT_YUVJ420P
                          ? copy_i420(frame, memory)
                          : convert_yuv(frame, layout, memory);
    set_colors(picture.format, coding_, frame.colorspace, frame.color_range == AVCOL_RANGE_JPEG);
    return picture;
  }

  Picture convert_to_rgb(const AVFrame& frame, PictureMemory& memory) {
    converter_.reset(sws_getCachedContext(
        converter_.release(), frame.width, frame.height, static_cast<AVPixelFormat>(frame.format),
        frame.width, frame.height, AV_PIX_FMT_RGB24, SWS_POINT, nullptr, nullptr, nullptr));
    if (!converter_) {
      throw SourceError(SourceState::unsupported, "cannot convert the decoder's pictures to RGB");
    }
    Picture picture = lend_planes(frame, PixelFormat::rgb, memory);
    const std::array<std::uint8_t*, 4> to{
        reinterpret_cast<std::uint8_t*>(picture.item.slot->memory.data())};
    const std::array<int, 4> pitch{static_cast<int>(picture.item.planes.pitch[0])};
    sws_scale(converter_.get(), frame.data, frame.linesize, 0, frame.height, to.data(),
              pitch.data());
    picture.format.full_range = true;
    return picture;
  }

  Av<AVCodecContext> context_;
  Av<AVPacket> packet_{av_packet_alloc()};
  Av<AVFrame> frame_{av_frame_alloc()};
  Av<SwsContext> converter_;
  Coding coding_;
  bool is_in_run_ = false;
};

}  // namespace

std::unique_ptr<Decoder> make_software_decoder() {
  return std::make_unique<SoftwareDecoder>();
}

std::vector<Finding> diagnose_software() {
  constexpr auto kCommon = std::to_array<std::pair<Codec, const char*>>({{Codec::h264, "H.264"},
                                                                         {Codec::h265, "H.265"},
                                                                         {Codec::vp8, "VP8"},
                                                                         {Codec::vp9, "VP9"},
                                                                         {Codec::av1, "AV1"},
                                                                         {Codec::mpeg2, "MPEG-2"},
                                                                         {Codec::jpeg, "JPEG"}});
  std::vector<Finding> findings;
  for (const auto& [codec, name] : kCommon) {
    const AVCodec* decoder = find_decoder(codec);
    findings.push_back(
        {concat(name, " decoder"), decoder != nullptr,
         decoder ? concat("libavcodec's ", decoder->name) : "install a libavcodec that has it"});
  }
  return findings;
}

}  // namespace penstock::media
