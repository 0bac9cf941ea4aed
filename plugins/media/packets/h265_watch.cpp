// The fields are those of H.265 section 7.3, and the rules those of 8.3.2.

#include "plugins/media/packets/h265_watch.hpp"

#include <bit>
#include <mutex>

#include "pipeline/api/hash.hpp"
#include "plugins/media/packets/libav.hpp"
#include "plugins/media/packets/units.hpp"

namespace penstock::media {
namespace {

// Types of unit.
constexpr std::uint32_t kFirstSkippedLeading = 8;
constexpr std::uint32_t kFirstKey = 16;
constexpr std::uint32_t kFirstRefresh = 19;
constexpr std::uint32_t kLastKey = 21;
constexpr std::uint32_t kVideoSet = 32;
constexpr std::uint32_t kSequenceSet = 33;
constexpr std::uint32_t kPictureSet = 34;

constexpr std::size_t kHeaderBytes = 128;

/// Nothing for a unit of a further layer, which no decoder of ours reads.
std::optional<std::uint32_t> type_of(const Units& units) {
  Bits bits = units.bits();
  const std::uint32_t type = bits.number(7);
  return bits.number(6) == 0 ? std::optional(type) : std::nullopt;
}

/// Such a picture leads a keyframe, and may lean on what came before the stream's start.
bool is_skipped_leading(std::uint32_t type) {
  return type == kFirstSkippedLeading || type == kFirstSkippedLeading + 1;
}

/// Fills a new picture with the byte that `opaque` points to.
int lend_filled(AVCodecContext* context, AVFrame* frame, int flags) {
  const int status = avcodec_default_get_buffer2(context, frame, flags);
  if (status == 0) {
    std::fill_n(frame->buf[0]->data, frame->buf[0]->size, *static_cast<char*>(context->opaque));
  }
  return status;
}

/// Of the luma of a stream's only picture, with grey for those that it leans on. `filler` follows
/// the stream, and stands where nothing is decoded. 0 if there is no picture.
std::uint64_t hash_of_picture(std::string stream, char filler) {
  constexpr std::size_t kTailBytes = 64;
  stream.append(kTailBytes, filler);
  const AvLog quiet;
  const AVCodec* decoder = avcodec_find_decoder(AV_CODEC_ID_HEVC);
  const Av<AVCodecContext> context(avcodec_alloc_context3(decoder));
  const Av<AVPacket> packet(av_packet_alloc());
  const Av<AVFrame> frame(av_frame_alloc());
  if (!context || !packet || !frame ||
      av_new_packet(packet.get(), static_cast<int>(stream.size())) < 0) {
    throw std::bad_alloc();
  }
  std::ranges::copy(stream, packet->data);
  context->opaque = &filler;
  context->get_buffer2 = lend_filled;
  context->thread_count = 1;
  context->max_pixels = kMostDecodedPixels;
  context->skip_loop_filter = AVDISCARD_ALL;
  context->flags |= AV_CODEC_FLAG_OUTPUT_CORRUPT;
  if (avcodec_open2(context.get(), decoder, nullptr) != 0) return 0;
  avcodec_send_packet(context.get(), packet.get());
  avcodec_send_packet(context.get(), nullptr);
  if (avcodec_receive_frame(context.get(), frame.get()) != 0) return 0;
  const std::size_t sample_bytes =
      av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame->format))->comp[0].step;
  std::uint64_t hash = kEmptyHash;
  for (std::ptrdiff_t row = 0; row < frame->height; ++row) {
    const auto* start = reinterpret_cast<const char*>(frame->data[0] + row * frame->linesize[0]);
    hash = hash_bytes({start, sample_bytes * frame->width}, hash);
  }
  return hash;
}

}  // namespace

bool H265Watch::lacks_reference(std::string_view packet) {
  for (Units units(packet); units.next();) {
    const std::optional<std::uint32_t> type = type_of(units);
    if (!type) continue;
    if (*type <= kLastKey) return follow_picture(*type, unescaped(units.start(kHeaderBytes)));
    if (*type >= kVideoSet && *type <= kPictureSet) take_set(*type, units.whole());
  }
  return false;
}

void H265Watch::take_set(std::uint32_t type, std::string_view unit) {
  constexpr std::size_t kMostBytes = 16 << 10;
  constexpr std::uint32_t kNumbers = 64;
  if (unit.size() > kMostBytes) return;
  Bits bits(unit);
  bits.skip(16);
  std::uint32_t number = type == kVideoSet ? bits.number(4) : bits.code();
  if (type == kSequenceSet) {
    PictureNaming naming = picture_naming_in(unit);
    number = naming.set;
    if (number < kNumbers) namings_[number] = std::move(naming);
  }
  if (number < kNumbers) sets_[{type, number}] = unit;
}

bool H265Watch::follow_picture(std::uint32_t type, std::string_view slice) {
  const bool is_key = type >= kFirstKey;
  const auto before = std::exchange(held_, std::nullopt);
  if (type == kFirstRefresh || type == kFirstRefresh + 1) held_ = std::set{0U};
  if (held_ || (!before && !is_key)) return false;

  Bits bits(slice);
  bits.skip(16);
  if (!bits.flag()) return before.has_value();  // Its first slice is lost.
  bits.skip(is_key ? 1 : 0);
  const auto picture_set = sets_.find({kPictureSet, bits.code()});
  if (picture_set == sets_.end()) return false;
  Bits of_set(picture_set->second);
  of_set.skip(16);
  of_set.code();
  const auto found = namings_.find(of_set.code());
  if (found == namings_.end() || found->second.order_bits == 0) return false;
  const PictureNaming& naming = found->second;
  of_set.skip(1);
  const bool says_if_shown = of_set.flag();
  bits.skip(of_set.number(3));
  bits.code();
  bits.skip((says_if_shown ? 1 : 0) + (naming.has_planes_apart ? 2 : 0));

  const std::uint32_t order = bits.number(naming.order_bits);
  ReferenceSet references;
  if (!bits.flag()) {
    references = read_reference_set(bits, naming.reference_sets, true);
  } else if (const std::size_t count = naming.reference_sets.size(); count > 0) {
    const std::uint32_t index = bits.number(static_cast<int>(std::bit_width(count - 1)));
    if (index < count) references = naming.reference_sets[index];
  }
  if (!bits.good()) return false;

  std::set now{order};
  for (const Reference& reference : references) {
    const auto other =
        static_cast<std::uint32_t>(order + reference.distance) % (1U << naming.order_bits);
    if (before && before->contains(other)) {
      now.insert(other);
    } else if (reference.is_used && !is_key && !is_skipped_leading(type)) {
      return true;
    }
  }
  held_ = std::move(now);
  return false;
}

// Nothing states a slice's length, and decoders read past its end without a word. But only a whole
// picture comes out the same whatever follows its bytes, and whatever its memory held before.
bool H265Watch::is_cut(std::string_view packet) const {
  std::string stream;
  for (const auto& [key, unit] : sets_) stream.append(kStartCode).append(unit);
  const std::size_t sets_bytes = stream.size();
  for (Units units(packet.substr(0, packet.find_last_not_of('\0') + 1)); units.next();) {
    const std::optional<std::uint32_t> type = type_of(units);
    if (!type || *type > kLastKey) continue;
    const std::size_t start = stream.append(kStartCode).size();
    stream += units.whole();
    // With no keyframe before it, the decoder takes it only as a plain picture.
    if (is_skipped_leading(*type)) stream[start] = 2;
  }
  if (sets_bytes == 0 || stream.size() == sets_bytes) return false;
  // One file at a time, since no budget counts this decoder's memory.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  return hash_of_picture(stream, '\x04') != hash_of_picture(stream, '\xfb');
}

}  // namespace penstock::media
