#include "plugins/sources/audio/audio_file.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sources/audio/gap_finder.hpp"
#include "plugins/sources/audio/last_frame.hpp"
#include "plugins/sources/block_writer.hpp"
#include "plugins/sources/files/demuxer.hpp"

namespace penstock {
namespace {

/// Encoders count their delay and their padding in different ways.
constexpr double kLengthSlackS = 0.25;

/// libswresample would do this for no more than 64 channels.
template <class From, class To>
void interleave(const AVFrame& frame, std::vector<std::byte>& bytes, To (*convert)(From)) {
  const bool is_planar = av_sample_fmt_is_planar(static_cast<AVSampleFormat>(frame.format)) != 0;
  const std::size_t channels = frame.ch_layout.nb_channels;
  bytes.resize(sizeof(To) * channels * frame.nb_samples);
  for (std::size_t channel = 0; channel < channels; ++channel) {
    const auto* from = reinterpret_cast<const From*>(frame.extended_data[is_planar ? channel : 0]);
    for (std::size_t k = 0; std::cmp_less(k, frame.nb_samples); ++k) {
      const To sample = convert(from[is_planar ? k : k * channels + channel]);
      std::memcpy(&bytes[(k * channels + channel) * sizeof(To)], &sample, sizeof sample);
    }
  }
}

/// Into the nearest format of ours that loses nothing, or into 32 bits.
BlockFormat convert(const AVFrame& frame, std::vector<std::byte>& bytes) {
  using std::int16_t, std::int32_t;
  const auto format = [&](SampleFormat samples, double unit) {
    return BlockFormat{.rate_hz = static_cast<double>(frame.sample_rate),
                       .channels = static_cast<std::uint32_t>(frame.ch_layout.nb_channels),
                       .samples = samples,
                       .unit = unit};
  };
  switch (av_get_packed_sample_fmt(static_cast<AVSampleFormat>(frame.format))) {
    case AV_SAMPLE_FMT_U8:
      interleave(frame, bytes, +[](std::uint8_t each) { return int16_t((each - 128) * 256); });
      return format(SampleFormat::i16le, 0x1p-15);
    case AV_SAMPLE_FMT_S16:
      interleave(frame, bytes, +[](int16_t each) { return each; });
      return format(SampleFormat::i16le, 0x1p-15);
    case AV_SAMPLE_FMT_S32:
      interleave(frame, bytes, +[](int32_t each) { return each; });
      return format(SampleFormat::i32le, 0x1p-31);
    case AV_SAMPLE_FMT_S64:
      interleave(frame, bytes, +[](std::int64_t each) { return int32_t(each >> 32); });
      return format(SampleFormat::i32le, 0x1p-31);
    case AV_SAMPLE_FMT_DBL:
      interleave(frame, bytes, +[](double each) { return static_cast<float>(each); });
      return format(SampleFormat::f32le, 1);
    default:
      interleave(frame, bytes, +[](float each) { return each; });
      return format(SampleFormat::f32le, 1);
  }
}

/// Such as lie between files that have been joined.
bool is_tag(const AVPacket& packet) {
  const std::string_view bytes(reinterpret_cast<const char*>(packet.data), packet.size);
  return std::ranges::any_of(std::array{"ID3", "TAG", "APETAGEX", "OpusHead", "OpusTags"},
                             [&](const char* sign) { return bytes.starts_with(sign); });
}

class SoundPass {
 public:
  SoundPass(FileBytes& bytes, Ingest& ingest, Timeline& timeline, std::stop_token stop,
            SoundEditor edit)
      : demuxer_(bytes, AVMEDIA_TYPE_AUDIO),
        ingest_(ingest),
        timeline_(timeline),
        stop_(std::move(stop)),
        edit_(std::move(edit)) {}

  bool run() {
    while (const AVPacket* packet = demuxer_.next()) {
      if (!context_) open();
      may_have_holes_ |= demuxer_.take_harm() == Demuxer::Harm::perhaps;
      if (is_bare_) last_frame_.look_at(*packet);
      if (stop_.stop_requested() || (packet->size > 0 && !decode(packet))) break;
    }
    if (context_ && is_open()) decode(nullptr);
    if (stream_) stream_->blocks.flush();
    if (!is_open()) return false;
    if (context_) check_length();
    if (context_ && last_frame_.is_cut(context_->codec_id)) {
      demuxer_.note_damage("it ends within a frame");
    }
    demuxer_.check_whole();
    if (stream_) return true;
    throw SourceError(SourceState::failed, "cannot decode the input: it gives no samples");
  }

 private:
  /// What lasts as long as a format.
  struct Stream {
    BlockWriter blocks;
    GapFinder gaps;
  };

  bool is_open() const {
    return !stop_.stop_requested() && (!stream_ || stream_->blocks.is_open());
  }

  void open() {
    const media::AvLog quiet;
    timeline_.take_recorded_time(demuxer_.recorded_ns());
    is_bare_ = demuxer_.is_one_of({"aac", "loas", "ac3", "eac3", "dts", "mp3"});
    const AVStream& track = demuxer_.track();
    const AVCodec* decoder = avcodec_find_decoder(track.codecpar->codec_id);
    context_.reset(avcodec_alloc_context3(decoder));
    if (!context_ || !frame_) throw std::bad_alloc();
    context_->pkt_timebase = track.time_base;
    context_->err_recognition = AV_EF_CRCCHECK;
    if (!decoder || avcodec_parameters_to_context(context_.get(), track.codecpar) < 0 ||
        avcodec_open2(context_.get(), decoder, nullptr) < 0) {
      throw SourceError(SourceState::unsupported,
                        concat("libavcodec cannot decode its sound, which is ",
                               avcodec_get_name(track.codecpar->codec_id)));
    }
    ingest_.meter().set_decoder(concat("avdec_", decoder->name));
  }

  /// Null at the end.
  bool decode(const AVPacket* packet) {
    const media::AvLog quiet;
    int status = avcodec_send_packet(context_.get(), packet);
    while (status == 0 && (status = avcodec_receive_frame(context_.get(), frame_.get())) == 0) {
      if (frame_->nb_samples > 0 && frame_->sample_rate > 0) take(*frame_);
      if (!is_open()) return false;
    }
    // One before the first sound or after the last may be a tag, or lean on what was cut away.
    if (!stream_ || status == AVERROR(EAGAIN) || status == AVERROR_EOF) return true;
    if (packet && is_tag(*packet)) {
      stream_->gaps = GapFinder(stream_->blocks.format().rate_hz);
    } else {
      has_failed_ = true;
    }
    return true;
  }

  void take(const AVFrame& frame) {
    BlockFormat format = convert(frame, samples_);
    if (edit_) format = edit_(format, samples_);
    if (!stream_ || stream_->blocks.format() != format) {
      if (stream_) stream_->blocks.flush();
      stream_.emplace(Stream{{ingest_, timeline_, format, stop_}, GapFinder(format.rate_hz)});
    }
    auto& [blocks, gaps] = *stream_;
    const GapFinder::Verdict verdict =
        gaps.next(demuxer_.is("avi") ? std::nullopt : demuxer_.to_ns(frame.pts), frame.nb_samples);
    if (verdict.restarts) blocks.restart();
    if (verdict.missing > 0) blocks.skip(verdict.missing);
    gaps.log_shortfall(ingest_.info().name, false);
    if (has_failed_ || (verdict.missing > 0 && may_have_holes_)) {
      demuxer_.note_damage("some of its sound is lost");
    }
    // The decoder of AC-3 repeats old sound for a frame that it cannot read.
    has_failed_ |= frame.decode_error_flags != 0 && length_s_ > 0;
    blocks.append(samples_);
    length_s_ += static_cast<double>(frame.nb_samples) / format.rate_hz;
  }

  /// For the formats whose headers count the samples.
  void check_length() {
    const std::optional<std::int64_t> stated_ns = demuxer_.to_ns(demuxer_.track().duration);
    const bool is_counted =
        demuxer_.format().duration_estimation_method == AVFMT_DURATION_FROM_STREAM &&
        demuxer_.is_one_of({"flac", "mp3", "wv", "ape", "tta", "mxf"});
    // A FLAC that was trimmed without encoding keeps its old count, and its last frame is whole.
    if (demuxer_.is("flac") && !has_failed_) return;
    if (!is_counted || !stated_ns || length_s_ + kLengthSlackS >= to_seconds(*stated_ns)) return;
    demuxer_.note_damage(concat("it has ", length_s_, " of its ", to_seconds(*stated_ns), " s"));
  }

  Demuxer demuxer_;
  Ingest& ingest_;
  Timeline& timeline_;
  const std::stop_token stop_;
  const SoundEditor edit_;
  media::Av<AVCodecContext> context_;
  media::Av<AVFrame> frame_{av_frame_alloc()};
  std::vector<std::byte> samples_;
  std::optional<Stream> stream_;
  LastFrame last_frame_;
  double length_s_ = 0;
  bool is_bare_ = false;
  bool has_failed_ = false;
  bool may_have_holes_ = false;
};

}  // namespace

bool pass_over_sound(FileBytes& bytes, Ingest& ingest, Timeline& timeline,
                     const std::stop_token& stop, const SoundEditor& edit) {
  try {
    return SoundPass(bytes, ingest, timeline, stop, edit).run();
  } catch (const SourceError&) {
    if (stop.stop_requested()) return false;  // It has cut the file's headers short.
    throw;
  }
}

}  // namespace penstock
