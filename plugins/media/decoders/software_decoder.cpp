// Decoding by libavcodec, on the calling thread alone.

#include <array>
#include <cstring>

#include "pipeline/api/log.hpp"
#include "plugins/media/decoders/decoder.hpp"
#include "plugins/media/packets/libav.hpp"

namespace penstock::media {
namespace {

/// Whether it is YUV or grey in planes of their own, with whole numbers in this machine's order.
bool has_plain_planes(const AVPixFmtDescriptor& layout) {
  constexpr auto kOddKinds = AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_PAL | AV_PIX_FMT_FLAG_BE |
                             AV_PIX_FMT_FLAG_BITSTREAM | AV_PIX_FMT_FLAG_FLOAT;
  const auto is_plain = [](const AVComponentDescriptor& each) {
    return each.shift == 0 && each.step == (each.depth + 7) / 8;
  };
  return (layout.flags & kOddKinds) == 0 &&
         std::ranges::all_of(std::span(layout.comp, layout.nb_components), is_plain);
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
  // libswscale's vector code may write a little past the last row.
  item.slot = memory.lend(item.bytes + 64, false);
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
  explicit SoftwareDecoder(bool gives_pictures) : gives_pictures_(gives_pictures) {
    if (!packet_ || !frame_) throw std::bad_alloc();
  }

  std::string name(const Coding& coding) const override {
    return coding.codec == Codec::jpeg ? "jpegdec" : concat("avdec_", name_of(coding));
  }

  void decode(const CodedFrame& frame, PictureTaker& taker) override {
    const AvLog log;
    // A new palette alone must not cost it the picture that the next leans on.
    const bool is_same = frame.coding.codec == coding_.codec &&
                         (frame.coding.other == coding_.other || !frame.is_keyframe());
    if (!context_ || !is_same) open(frame.coding, taker);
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
    if (coding_.other && !coding_.other->palette.empty()) {
      const std::string& palette = coding_.other->palette;
      std::uint8_t* to =
          av_packet_new_side_data(packet_.get(), AV_PKT_DATA_PALETTE, palette.size());
      if (to) std::ranges::copy(palette, to);
    }
    if (frame.is_keyframe()) packet_->flags |= AV_PKT_FLAG_KEY;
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
  void open(const Coding& coding, PictureTaker& taker) {
    drain(taker);
    const AVCodecParameters* given = coding.other ? coding.other->parameters.get() : nullptr;
    const AVCodec* decoder = avcodec_find_decoder(given ? given->codec_id : id_of(coding.codec));
    context_.reset(decoder ? avcodec_alloc_context3(decoder) : nullptr);
    if (context_ && (!given || avcodec_parameters_to_context(context_.get(), given) >= 0)) {
      context_->thread_count = 1;
      if (!gives_pictures_) context_->skip_idct = AVDISCARD_ALL;
      context_->max_pixels = kMostDecodedPixels;
      // Or else it crops less than the stream says, to keep its rows aligned.
      context_->flags |= AV_CODEC_FLAG_UNALIGNED | AV_CODEC_FLAG_OUTPUT_CORRUPT;
      if (avcodec_open2(context_.get(), decoder, nullptr) == 0) return;
    }
    context_.reset();
    throw SourceError(SourceState::unsupported,
                      concat("this build of libavcodec cannot decode this ", name_of(coding)));
  }

  void give_pictures(PictureTaker& taker) {
    while (avcodec_receive_frame(context_.get(), frame_.get()) == 0) {
      const auto number = static_cast<std::uint64_t>(frame_->pts);
      if (frame_->decode_error_flags != 0) taker.note_damage(number);
      // It takes any depth that a damaged JPEG header gives, and scales the levels by that.
      const bool is_sound = coding_.codec != Codec::jpeg || context_->bits_per_raw_sample >= 8;
      if (gives_pictures_ && is_sound && taker.show(number))
        taker.take(copy_out(*frame_, taker.memory()));
      av_frame_unref(frame_.get());
    }
  }

  Picture copy_out(const AVFrame& frame, PictureMemory& memory) {
    check_size(frame.width, frame.height);
    const auto pixels = static_cast<AVPixelFormat>(frame.format);
    const AVPixFmtDescriptor& layout = *av_pix_fmt_desc_get(pixels);
    const bool is_grey = layout.nb_components < 3;
    // Only in the codecs of cameras does grey have the levels of luma.
    if ((layout.flags & (AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_PAL)) != 0 ||
        (is_grey && coding_.other)) {
      Picture picture = convert(frame, PixelFormat::rgb, memory);
      picture.format.full_range = true;
      return picture;
    }
    Picture picture = pixels == AV_PIX_FMT_YUV420P || pixels == AV_PIX_FMT_YUVJ420P
                          ? copy_i420(frame, memory)
                      : has_plain_planes(layout) ? convert_yuv(frame, layout, memory)
                                                 : convert(frame, PixelFormat::i420, memory);
    set_colors(picture.format, coding_, frame.colorspace, frame.color_range == AVCOL_RANGE_JPEG);
    return picture;
  }

  Picture convert(const AVFrame& frame, PixelFormat pixels, PictureMemory& memory) {
    converter_.reset(
        sws_getCachedContext(converter_.release(), frame.width, frame.height,
                             static_cast<AVPixelFormat>(frame.format), frame.width, frame.height,
                             pixels == PixelFormat::rgb ? AV_PIX_FMT_RGB24 : AV_PIX_FMT_YUV420P,
                             SWS_AREA, nullptr, nullptr, nullptr));
    if (!converter_) {
      throw SourceError(SourceState::unsupported, "cannot convert the decoder's pictures");
    }
    Picture picture = lend_planes(frame, pixels, memory);
    std::array<std::uint8_t*, 4> to{};
    std::array<int, 4> pitch{};
    for (std::size_t plane = 0; plane < (pixels == PixelFormat::rgb ? 1U : 3U); ++plane) {
      to.at(plane) = reinterpret_cast<std::uint8_t*>(picture.item.slot->memory.data()) +
                     picture.item.planes.offset.at(plane);
      pitch.at(plane) = static_cast<int>(picture.item.planes.pitch.at(plane));
    }
    sws_scale(converter_.get(), frame.data, frame.linesize, 0, frame.height, to.data(),
              pitch.data());
    return picture;
  }

  const bool gives_pictures_;
  Av<AVCodecContext> context_;
  Av<AVPacket> packet_{av_packet_alloc()};
  Av<AVFrame> frame_{av_frame_alloc()};
  Av<SwsContext> converter_;
  Coding coding_;
  bool is_in_run_ = false;
};

}  // namespace

std::unique_ptr<Decoder> make_software_decoder() {
  return std::make_unique<SoftwareDecoder>(true);
}

std::unique_ptr<Decoder> make_damage_finder() {
  return std::make_unique<SoftwareDecoder>(false);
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
    const AVCodec* decoder = avcodec_find_decoder(id_of(codec));
    findings.push_back(
        {concat(name, " decoder"), decoder != nullptr,
         decoder ? concat("libavcodec's ", decoder->name) : "install a libavcodec that has it"});
  }
  return findings;
}

}  // namespace penstock::media
