#include "plugins/sources/files/demuxer.hpp"

extern "C" {
#include <libavutil/parseutils.h>
}

#include <algorithm>
#include <ctime>
#include <mutex>
#include <vector>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sources/byte_order.hpp"
#include "plugins/sources/files/declared_length.hpp"

namespace penstock {
namespace {

constexpr int kBufferBytes = 64 << 10;
/// These would read other files, or make pictures of any text.
constexpr const char* kRefusedFormats = "hls,dash,concat,sdp,imf,vobsub,tty,bin,xbin,adf,idf";
/// One wrong count in a header can ask for gigabytes. The index of a day's video takes a quarter of
/// this, and so does a plane of the largest picture.
constexpr std::size_t kMostBytesAtOnce = std::size_t{288} << 20;
/// Of CPU time with no new packet and no new byte.
constexpr double kStuckS = 5;
/// Over a century, and far from where sums of times overflow.
constexpr std::int64_t kFarthestNs = std::int64_t{1} << 61;

double thread_cpu_s() {
  timespec now{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + to_seconds(now.tv_nsec);
}

}  // namespace

Demuxer::Demuxer(FileBytes& bytes, AVMediaType type)
    : bytes_(bytes),
      type_(type),
      cells_(bytes.peek(CellWatch::kStartBytes)),
      packs_(bytes.peek(CellWatch::kStartBytes)) {
  static std::once_flag once;
  std::call_once(once, av_max_alloc, kMostBytesAtOnce);
  if (!bytes.length() && needs_seeking(std::bind_front(&FileBytes::peek, &bytes))) bytes.spool();
  auto* buffer = static_cast<std::uint8_t*>(av_malloc(kBufferBytes));
  io_.reset(avio_alloc_context(buffer, kBufferBytes, 0, this, read_bytes, nullptr,
                               bytes.length() ? seek : nullptr));
  if (!buffer || !io_ || !packet_) throw std::bad_alloc();
  note_progress();
  const std::string start(bytes.peek(CellWatch::kStartBytes));
  open(find_format(), start);
}

bool Demuxer::is_one_of(std::initializer_list<const char*> names) const {
  return std::ranges::any_of(names, [this](const char* name) { return is(name); });
}

bool Demuxer::is_bare() const {
  return !has_stamps() || is_one_of({"h261", "h263", "h264", "hevc", "vvc", "mpegvideo", "m4v",
                                     "cavsvideo", "avs2", "avs3", "dirac", "dnxhd", "obu", "av1"});
}

const AVInputFormat* Demuxer::find_format() {
  const media::AvLog quiet;
  const AVInputFormat* format = nullptr;
  const std::string name = "file." + bytes_.ending();
  const int score = av_probe_input_buffer2(io_.get(), &format, name.c_str(), nullptr, 0, 0);
  is_sure_of_format_ = score > AVPROBE_SCORE_RETRY;
  if (format && av_match_name(format->name, kRefusedFormats) == 0) return format;
  if (failure_) std::rethrow_exception(failure_);
  throw SourceError(
      SourceState::unsupported,
      concat("cannot decode the input, which is in no known ", av_get_media_type_string(type_),
             " format",
             format && is_sure_of_format_ ? concat(": it is a ", format->name, " file") : ""));
}

void Demuxer::open(const AVInputFormat* format, std::string_view start) {
  AVFormatContext* context = avformat_alloc_context();
  if (!context) throw std::bad_alloc();
  context->pb = io_.get();
  context->io_open = [](AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) {
    return AVERROR(EPERM);
  };
  context->protocol_whitelist = av_strdup("none");
  context->interrupt_callback = {should_give_up, this};
  // It would first wait for seconds of a recorder's samples, to see if they hide another codec.
  if (!bytes_.length() && format->name == std::string_view("wav")) {
    context->max_probe_packets = 1;
    feigns_end_ = start.substr(0, start.size() / 2).find("data") != std::string_view::npos;
  }
  context->skip_estimate_duration_from_pts = 1;
  {
    const media::AvLog log(context);
    const int status = avformat_open_input(&context, "", format, nullptr);
    format_.reset(context);
    if (std::exchange(feigns_end_, false)) io_->eof_reached = 0;
    if (status < 0) {
      if (failure_) std::rethrow_exception(failure_);
      bytes_.check_not_truncated();
      if (status == AVERROR_PATCHWELCOME) {
        throw SourceError(
            SourceState::unsupported,
            concat("libavformat cannot read this kind of ",
                   start.starts_with("RIFX") ? "big-endian " : "", format->name, " file"));
      }
      throw SourceError(is_sure_of_format_ ? SourceState::failed : SourceState::unsupported,
                        concat("cannot decode the input: ",
                               log.error().empty() ? media::av_text_of(status) : log.error()));
    }
    // These read on to their first packet. Others complain here of harmless slips in a header.
    if (is("matroska") || is("nut") || log.error().starts_with("CRC mismatch"))
      damage_ = log.error();
  }
  for (const AVStream* stream : std::span(context->streams, context->nb_streams)) {
    counted_.push_back(is("mxf") ? stream->duration : avformat_index_get_entries_count(stream));
  }
  // It decodes a few frames to learn how they are timed, and need not make their pictures.
  std::vector<AVDictionary*> options(context->nb_streams);
  for (AVDictionary*& each : options) {
    av_dict_parse_string(&each, "skip_loop_filter=all:skip_idct=all", "=", ":", 0);
    av_dict_set_int(&each, "max_pixels", media::kMostDecodedPixels, 0);
  }
  if (!bytes_.length()) {
    // Its writer may be live, and all that is read here is held back until then.
    context->max_analyze_duration = AV_TIME_BASE / 2;
  }
  const media::AvLog log(context, [this] { note_break(); });
  if (!is("wav")) avformat_find_stream_info(context, options.empty() ? nullptr : options.data());
  for (AVDictionary*& each : options) av_dict_free(&each);
  if (damage_.empty()) damage_ = log.error();
  for (int index = 0; std::cmp_less(index, context->nb_streams); ++index) is_wanted(index);
}

/// A track may also turn up in the middle of a file.
bool Demuxer::is_wanted(int index) {
  AVStream& stream = *format_->streams[index];
  const bool is_cover = (stream.disposition & AV_DISPOSITION_ATTACHED_PIC) != 0;
  if (track_ < 0 && stream.codecpar->codec_type == type_ && !is_cover) track_ = index;
  if (index != track_) stream.discard = AVDISCARD_ALL;
  // Only some of their frames have stamps, and the others' follow from the frames after them.
  const AVCodecID codec = stream.codecpar->codec_id;
  if (index == track_ && (codec == AV_CODEC_ID_MPEG1VIDEO || codec == AV_CODEC_ID_MPEG2VIDEO)) {
    format_->flags |= AVFMT_FLAG_GENPTS;
  }
  return index == track_;
}

AVPacket* Demuxer::next() {
  for (note_progress(); !bytes_.is_stopped() && !is_stuck_;) {
    av_packet_unref(packet_.get());
    const media::AvLog log(format_.get(), [this] { note_break(); });
    const int status = av_read_frame(format_.get(), packet_.get());
    if (status == AVERROR_INVALIDDATA && is_at_last_tag()) break;
    if (!log.error().empty()) note_damage(log.error());
    if (status < 0) {
      if (status == AVERROR(EAGAIN) && should_give_up(this) == 0) continue;
      if (status != AVERROR_EOF) note_damage(media::av_text_of(status));
      break;
    }
    // A damaged index can name the same few bytes again and again.
    is_stuck_ = ++packets_ > furthest_;
    if (!is_wanted(packet_->stream_index)) continue;
    if (packet_->pos >= 0) last_position_ = packet_->pos;
    ++own_packets_;
    last_bytes_ = packet_->size;
    last_dts_ = std::max(packet_->dts, std::int64_t{0});
    look_for_harm(*packet_);
    return packet_.get();
  }
  return nullptr;
}

/// WavPack's demuxer takes the start of a tag for a block's header, unless it has sought that out.
bool Demuxer::is_at_last_tag() {
  constexpr std::size_t kHeaderBytes = 32;  // Of a block, and of an APE tag and its footer too.
  constexpr std::size_t kId3Bytes = 128;
  constexpr int kMostBytes = 16 << 20;
  if (!is("wv")) return false;
  std::string rest(kMostBytes, '\0');
  rest.resize(
      std::max(avio_read(io_.get(), reinterpret_cast<std::uint8_t*>(rest.data()), kMostBytes), 0));
  const std::size_t footer = rest.rfind("APETAGEX");
  if (footer == std::string::npos) return rest.size() == kId3Bytes - kHeaderBytes;
  return footer + kHeaderBytes <= rest.size() &&
         footer + kHeaderBytes <= little_endian(rest.substr(footer + 12, 4));
}

void Demuxer::note_break() {
  constexpr std::size_t kMostBreaks = 4096;
  // Where the cell begins that has the new count, or the one before that.
  if (breaks_.size() < kMostBreaks) breaks_.push_back(avio_tell(io_.get()) - std::int64_t{2} * 204);
}

void Demuxer::look_for_harm(const AVPacket& packet) {
  // Sound is read in pieces of one size, so the last is short in any such file.
  const bool is_in_pieces =
      av_get_exact_bits_per_sample(track().codecpar->codec_id) > 0 || is("wav") || is("w64");
  if ((packet.flags & AV_PKT_FLAG_CORRUPT) != 0 && !is_in_pieces && !is("mpegts")) {
    note_damage("a packet is cut short");
  }
  // The library reads ahead, so it may have told of damage long before the packet that has it.
  bool may_follow_loss = !damage_.empty() || has_lost_its_way();
  for (; !breaks_.empty() && breaks_.front() <= last_position_; breaks_.pop_front())
    may_follow_loss = true;
  if (may_follow_loss) harm_ = std::max(harm_, Harm::perhaps);
}

bool Demuxer::has_lost_its_way() const {
  return is("mpegts") ? cells_.is_broken() : is("mpeg") && packs_.is_broken();
}

void Demuxer::note_damage(std::string cause) {
  harm_ = Harm::certain;
  if (damage_.empty()) damage_ = std::move(cause);
}

void Demuxer::check_whole() {
  if (failure_) std::rethrow_exception(failure_);
  bytes_.check_not_truncated();
  if (is_stuck_) damage_ = "reading it makes no progress";
  if (track_ >= 0) check_end();
  // A GIF's blocks have all been followed by now, and its demuxer trips over what comes after them.
  if (!damage_.empty() && (is_stuck_ || !is("gif") || !bytes_.length())) {
    throw SourceError(SourceState::failed, concat(bytes_.name(), " is damaged: ", damage_));
  }
  if (track_ >= 0) return;
  throw SourceError(SourceState::unsupported,
                    concat("the input has no ", av_get_media_type_string(type_)));
}

/// For the cuts and holes that these formats' demuxers pass over without a word.
void Demuxer::check_end() {
  constexpr std::int64_t kIvfHeaderBytes = 12;
  const std::int64_t length = bytes_.length().value_or(furthest_);
  const std::int64_t rest = last_position_ < 0 ? 0 : length - last_position_ - last_bytes_;
  if (has_lost_its_way()) {
    note_damage("some of its bytes are no packets");
  } else if ((is("mpegts") && cells_.ends_within_cell(length)) ||
             (is("mpeg") && packs_.ends_within_unit(length)) || (is("yuv4mpegpipe") && rest > 0) ||
             (is("ivf") && rest > kIvfHeaderBytes)) {
    throw SourceError(SourceState::failed,
                      bytes_.name() + " is truncated: it ends within a packet");
  }
  if (type_ == AVMEDIA_TYPE_VIDEO && (is("avi") || is("mxf"))) check_count();
}

void Demuxer::check_count() {
  // An AVI that was written to a pipe has this count. Its index leaves out the frames that repeat.
  constexpr std::int64_t kPlaceholder = 1 << 30;
  const std::int64_t frames = track().nb_frames;
  if (frames >= kPlaceholder) return;
  const std::int64_t counted = std::cmp_less(track_, counted_.size()) ? counted_[track_] : 0;
  const std::int64_t step = last_dts_ / std::max<std::int64_t>(own_packets_ - 1, 1);
  if (own_packets_ < counted) {
    note_damage(concat("it has ", own_packets_, " of its ", counted, " frames"));
  } else if (is("avi") &&
             frames - last_dts_ > (counted > 0 ? 2 : 1) * std::max<std::int64_t>(step, 1)) {
    note_damage("its last frames are lost");
  }
}

std::optional<std::int64_t> Demuxer::to_ns(std::int64_t stamp) const {
  if (stamp == AV_NOPTS_VALUE) return std::nullopt;
  const std::int64_t ns = av_rescale_q(stamp, track().time_base, {1, kNsPerSecond});
  return ns > -kFarthestNs && ns < kFarthestNs ? std::optional(ns) : std::nullopt;
}

std::optional<std::int64_t> Demuxer::recorded_ns() const {
  const auto tag = [this](const char* name) -> std::string {
    const AVDictionaryEntry* entry = av_dict_get(format_->metadata, name, nullptr, 0);
    return entry ? entry->value : "";
  };
  std::string text = tag("creation_time");
  // A broadcast WAV has the day apart. With none, the parser would take today.
  if (text.size() == std::string_view("HH:MM:SS").size()) text = concat(tag("date"), ' ', text);
  std::int64_t us = 0;
  if (text.find('-') != 4 || av_parse_time(&us, text.c_str(), 0) < 0 || us <= 0 ||
      us > kFarthestNs / 500) {
    return std::nullopt;
  }
  return 1000 * us;
}

void Demuxer::note_progress() {
  progress_s_ = thread_cpu_s();
}

int Demuxer::should_give_up(void* demuxer) {
  Demuxer& self = *static_cast<Demuxer*>(demuxer);
  if (thread_cpu_s() - self.progress_s_ > kStuckS) self.is_stuck_ = true;
  return self.is_stuck_ || self.bytes_.is_stopped() ? 1 : 0;
}

int Demuxer::read_bytes(void* demuxer, std::uint8_t* room, int size) {
  Demuxer& self = *static_cast<Demuxer*>(demuxer);
  if (should_give_up(demuxer) != 0) return AVERROR_EXIT;
  if (self.failure_ || self.feigns_end_) return AVERROR_EOF;
  try {
    const std::int64_t position = self.bytes_.position();
    const auto bytes = std::as_writable_bytes(std::span(room, size));
    const std::size_t count = self.bytes_.read(bytes);
    if (count == 0) return AVERROR_EOF;
    self.cells_.look_at(position, bytes.first(count));
    self.packs_.look_at(position, bytes.first(count));
    if (self.bytes_.position() > self.furthest_) self.note_progress();
    self.furthest_ = std::max(self.furthest_, self.bytes_.position());
    return static_cast<int>(count);
  } catch (...) {
    self.failure_ = std::current_exception();
    return AVERROR_EOF;  // So it gives the packets that it still holds.
  }
}

std::int64_t Demuxer::seek(void* demuxer, std::int64_t offset, int whence) {
  FileBytes& bytes = static_cast<Demuxer*>(demuxer)->bytes_;
  if (whence == AVSEEK_SIZE) return bytes.length().value_or(-1);
  if ((whence & ~AVSEEK_FORCE) != SEEK_SET || offset < 0) return AVERROR(EINVAL);
  bytes.seek(offset);
  return offset;
}

}  // namespace penstock
