// From libavformat's packets and descriptions to ours.

#include <algorithm>
#include <array>
#include <cstring>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/media/packets/jpeg_framer.hpp"
#include "plugins/media/packets/slice_watch.hpp"
#include "plugins/sources/files/demuxer.hpp"
#include "plugins/sources/video/file/exif.hpp"
#include "plugins/sources/video/file/video_file.hpp"
#include "plugins/sources/video/packet_formats.hpp"

namespace penstock {
namespace {

using media::Av;
using media::Codec;

/// Of a track that has no such matrix, null.
const std::int32_t* display_matrix_of(const AVStream& track) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
  const AVPacketSideData* side =
      av_packet_side_data_get(track.codecpar->coded_side_data, track.codecpar->nb_coded_side_data,
                              AV_PKT_DATA_DISPLAYMATRIX);
  return side ? reinterpret_cast<const std::int32_t*>(side->data) : nullptr;
#else
  return reinterpret_cast<const std::int32_t*>(
      av_stream_get_side_data(&track, AV_PKT_DATA_DISPLAYMATRIX, nullptr));
#endif
}

/// The nearest of the eight. The matrix is ISO 14496-12's: x' = a x + c y, and y' = b x + d y.
Orientation orientation_of(const AVStream& track) {
  using enum Orientation;
  const std::int32_t* matrix = display_matrix_of(track);
  if (!matrix) return upright;
  const auto [a, b, c, d] = std::array<std::int64_t, 4>{matrix[0], matrix[1], matrix[3], matrix[4]};
  if (std::abs(a) + std::abs(d) >= std::abs(b) + std::abs(c)) {
    if (a >= 0) return d >= 0 ? upright : flip_vertical;
    return d >= 0 ? flip_horizontal : rotate_180;
  }
  if (b >= 0) return c >= 0 ? transpose : rotate_90;
  return c >= 0 ? rotate_270 : transverse;
}

std::string_view text_of(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

/// Capture cards put two JPEGs of half the height in a packet, which only libavcodec weaves.
bool holds_fields(const AVPacket& packet, std::uint32_t height) {
  media::JpegFramer framer;
  framer.add(text_of(packet.data, packet.size));
  const auto first = framer.next();
  return first && 4 * first->height < 3 * height;
}

class Track final : public VideoFile {
 public:
  explicit Track(FileBytes& bytes) : demuxer_(bytes, AVMEDIA_TYPE_VIDEO) {}

  std::optional<ReadPacket> next(PacketPlacer& placer) override {
    while (AVPacket* packet = demuxer_.next()) {
      const media::AvLog quiet;
      const bool is_first = !parameters_;
      // Whatever follows a picture comes as a packet too.
      if (!is_first && demuxer_.is("png_pipe") &&
          !text_of(packet->data, packet->size).starts_with("\x89PNG"))
        continue;
      if (is_first) begin(*packet);
      const bool is_new = take_side_data(*packet) || is_first;
      if (is_new) open_filter();
      ReadPacket read = read_of(*packet);
      const bool is_last = is_bare_ && ends_file(*packet);
      if (!filter(*packet)) {
        demuxer_.note_damage("a packet cannot be read");
        continue;
      }
      if (packet->size == 0) continue;
      if (!begins_well(*packet) || has_zeroed_bytes(*packet))
        demuxer_.note_damage("a packet cannot be read");
      read.is_flagged_keyframe |= is_first && coding_.codec == Codec::other;
      const bool is_resized = read.is_flagged_keyframe && learn_size(*packet);
      if (is_new || is_resized) describe(placer);
      if (is_bare_ && slices_.shows_loss(coding_, text_of(packet->data, packet->size), is_last)) {
        demuxer_.note_damage("some of its packets are lost");
      }
      const Demuxer::Harm harm = demuxer_.take_harm();
      read.follows_loss = harm == Demuxer::Harm::certain;
      read.may_follow_loss = harm == Demuxer::Harm::perhaps;
      copy_bytes(*packet, read);
      return read;
    }
    return std::nullopt;
  }

  std::optional<std::int64_t> recorded_ns() const override { return demuxer_.recorded_ns(); }
  bool is_stream() const override { return demuxer_.is_stream(); }
  /// The demuxers of other formats may find their way again after a hole without a word.
  bool counts_frames() const override {
    return demuxer_.is_one_of({"mov", "matroska", "avi", "flv", "ivf"});
  }
  void check_whole() override { demuxer_.check_whole(); }

 private:
  void begin(const AVPacket& first) {
    AVStream& track = demuxer_.track();
    parameters_ = media::copy_of(*track.codecpar);
    const AVCodecParameters& given = *parameters_;
    coding_ = {.codec = media::codec_of(given.codec_id),
               .width = static_cast<std::uint32_t>(std::max(given.width, 0)),
               .height = static_cast<std::uint32_t>(std::max(given.height, 0)),
               .is_interlaced = given.field_order != AV_FIELD_PROGRESSIVE,
               .matrix = media::matrix_of(given.color_space),
               .full_range = given.color_range == AVCOL_RANGE_JPEG};
    if (coding_.codec == Codec::jpeg && holds_fields(first, coding_.height))
      coding_.codec = Codec::other;
    if (coding_.codec == Codec::other && !avcodec_find_decoder(given.codec_id)) {
      throw SourceError(
          SourceState::unsupported,
          given.codec_id == AV_CODEC_ID_NONE
              ? "cannot decode the input, whose video is in no known format"
              : concat("libavcodec cannot decode ", avcodec_get_name(given.codec_id)));
    }
    orientation_ = orientation_of(track);
    const AVRational rate = av_guess_frame_rate(&demuxer_.format(), &track, nullptr);
    frame_ns_ = rate.num > 0 && rate.den > 0 ? av_rescale(kNsPerSecond, rate.den, rate.num) : 0;
  }

  /// Returns whether the description has changed.
  bool take_side_data(const AVPacket& packet) {
    bool is_new = false;
    std::size_t size = 0;
    if (const auto* colors = av_packet_get_side_data(&packet, AV_PKT_DATA_PALETTE, &size)) {
      is_new = std::exchange(palette_, text_of(colors, size)) != text_of(colors, size);
    }
    if (const auto* headers = av_packet_get_side_data(&packet, AV_PKT_DATA_NEW_EXTRADATA, &size)) {
      av_freep(&parameters_->extradata);
      parameters_->extradata =
          static_cast<std::uint8_t*>(av_mallocz(size + AV_INPUT_BUFFER_PADDING_SIZE));
      if (!parameters_->extradata) throw std::bad_alloc();
      std::copy_n(headers, size, parameters_->extradata);
      parameters_->extradata_size = static_cast<int>(size);
      is_new = true;
    }
    return is_new;
  }

  void open_filter() {
    const char* name = coding_.codec == Codec::h264    ? "h264_mp4toannexb"
                       : coding_.codec == Codec::h265  ? "hevc_mp4toannexb"
                       : coding_.codec == Codec::mpeg4 ? "mpeg4_unpack_bframes"
                                                       : "null";
    AVBSFContext* made = nullptr;
    const int status = av_bsf_alloc(av_bsf_get_by_name(name), &made);
    filter_.reset(made);
    if (status < 0 || avcodec_parameters_copy(made->par_in, parameters_.get()) < 0 ||
        av_bsf_init(made) < 0) {
      throw SourceError(SourceState::failed,
                        "cannot decode the input: its description of the video is damaged");
    }
  }

  /// A parser lets go of a bare stream's last packet only once it has met the end.
  bool ends_file(const AVPacket& packet) const {
    const AVIOContext& input = *demuxer_.format().pb;
    return input.eof_reached != 0 && packet.pos + packet.size >= input.pos;
  }

  /// It adds start codes, and parts the frames that DivX and Xvid pack together.
  bool filter(AVPacket& packet) {
    return packet.size == 0 || (av_bsf_send_packet(filter_.get(), &packet) == 0 &&
                                av_bsf_receive_packet(filter_.get(), &packet) == 0);
  }

  /// One with no start code would pass for one of those that have no picture of their own.
  bool begins_well(const AVPacket& packet) const {
    constexpr int kMostFillerBytes = 8;
    const Codec codec = coding_.codec;
    const bool has_codes = codec == Codec::h264 || codec == Codec::h265 ||
                           (codec >= Codec::mpeg1 && codec <= Codec::mpeg4);
    if (!has_codes || demuxer_.is_stream() || packet.size <= kMostFillerBytes) return true;
    constexpr int kMostHeaderBytes = 256;
    if (codec == Codec::mpeg4 && packet.size > kMostHeaderBytes &&
        text_of(packet.data, packet.size).find(std::string_view("\0\0\1\xb6", 4)) ==
            std::string_view::npos) {
      return false;
    }
    const std::string_view start = text_of(packet.data, kMostFillerBytes);
    const std::size_t one = start.find_first_not_of('\0');
    return one >= 2 && one < start.size() - 2 && start[one] == 1 &&
           (codec > Codec::h265 || start[one + 1] != 0 || start[one + 2] != 0);
  }

  /// In H.264 and H.265 zeros come only before a start code, yet decoders may not notice others.
  bool has_zeroed_bytes(const AVPacket& packet) const {
    static constexpr std::array<char, 64> kZeros{};
    if (coding_.codec != Codec::h264 && coding_.codec != Codec::h265) return false;
    for (std::string_view rest = text_of(packet.data, packet.size);;) {
      const void* run = memmem(rest.data(), rest.size(), kZeros.data(), kZeros.size());
      if (!run) return false;
      const std::size_t next =
          rest.find_first_not_of('\0', static_cast<const char*>(run) - rest.data());
      if (next == std::string_view::npos) return false;
      if (rest[next] != 1) return true;
      rest.remove_prefix(next);
    }
  }

  /// The container knows only the first. Returns whether it has changed.
  bool learn_size(const AVPacket& packet) {
    if (!parser_ && coding_.codec != Codec::other) {
      parser_.reset(av_parser_init(parameters_->codec_id));
      parsed_.reset(avcodec_alloc_context3(nullptr));
      if (!parser_ || !parsed_) throw std::bad_alloc();
      parser_->flags |= PARSER_FLAG_COMPLETE_FRAMES;
      parsed_->codec_id = parameters_->codec_id;
    }
    if (!parser_) return false;
    std::uint8_t* out = nullptr;
    int out_size = 0;
    av_parser_parse2(parser_.get(), parsed_.get(), &out, &out_size, packet.data, packet.size, 0, 0,
                     0);
    if (parser_->width <= 0 || parser_->height <= 0) return false;
    const std::pair<std::uint32_t, std::uint32_t> size(parser_->width, parser_->height);
    const bool is_new = size != std::pair(coding_.width, coding_.height);
    std::tie(coding_.width, coding_.height) = size;
    return is_new;
  }

  void describe(PacketPlacer& placer) {
    const AVCodecParameters& filtered = *filter_->par_out;
    std::string_view headers = text_of(filtered.extradata, filtered.extradata_size);
    if (!headers.starts_with(std::string_view("\0\0", 2)) || coding_.codec == Codec::other) {
      headers = {};
    }
    if (coding_.codec == Codec::other) {
      coding_.other = std::make_shared<const media::OtherCoding>(
          media::OtherCoding{media::copy_of(*parameters_), palette_});
    }
    placer.describe(coding_, headers, caps_for_recording(coding_, frame_ns_));
  }

  ReadPacket read_of(const AVPacket& packet) const {
    ReadPacket read{.is_flagged_keyframe = (packet.flags & AV_PKT_FLAG_KEY) != 0,
                    .is_trimmed = (packet.flags & AV_PKT_FLAG_DISCARD) != 0,
                    .edit_start_ns = demuxer_.to_ns(demuxer_.track().start_time),
                    .orientation = orientation_};
    // The library makes up stamps for a format with none, and an AVI has only those of decoding.
    if (demuxer_.has_stamps()) {
      read.decode_stamp_ns = demuxer_.to_ns(packet.dts);
      if (!demuxer_.is("avi") || parameters_->video_delay == 0)
        read.stamp_ns = demuxer_.to_ns(packet.pts);
    }
    if (read.stamp_ns) read.duration_ns = demuxer_.to_ns(packet.duration).value_or(0);
    if (read.duration_ns <= 0) read.duration_ns = frame_ns_;
    return read;
  }

  void copy_bytes(const AVPacket& packet, ReadPacket& read) const {
    const std::string_view text = text_of(packet.data, packet.size);
    // Containers leave out the delimiter that each temporal unit of AV1 begins with.
    if (coding_.codec == Codec::av1 && packet.data[0] >> 3 != 2) {
      read.bytes = {std::byte{0x12}, std::byte{0}};
    }
    const auto bytes = std::as_bytes(std::span(text));
    read.bytes.insert(read.bytes.end(), bytes.begin(), bytes.end());
    const AVCodecID id = parameters_->codec_id;
    if (id == AV_CODEC_ID_PNG || id == AV_CODEC_ID_WEBP || id == AV_CODEC_ID_TIFF) {
      read.orientation = exif_orientation(text).value_or(orientation_);
    }
    // A container's frame may be padded behind the marker that ends a picture.
    const std::size_t end = coding_.codec == Codec::jpeg ? text.rfind("\xff\xd9") : text.npos;
    if (end != text.npos && end >= text.size() / 2) read.bytes.resize(end + 2);
  }

  Demuxer demuxer_;
  const bool is_bare_ = demuxer_.is_bare();
  media::SliceWatch slices_;
  Av<AVCodecParameters> parameters_;
  std::string palette_;
  media::Coding coding_;
  Orientation orientation_ = Orientation::upright;
  std::int64_t frame_ns_ = 0;
  Av<AVBSFContext> filter_;
  Av<AVCodecParserContext> parser_;
  Av<AVCodecContext> parsed_;
};

}  // namespace

std::unique_ptr<VideoFile> open_track(FileBytes& bytes) {
  return std::make_unique<Track>(bytes);
}

}  // namespace penstock
