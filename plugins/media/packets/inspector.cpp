// The fields are those of each codec's standard: H.264 and H.265 section 7.3, H.262 section 6.2,
// ISO 14496-2 section 6.2, RFC 6386 section 9.1, and the VP9 specification's section 6.2.

#include "plugins/media/packets/inspector.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "plugins/media/packets/bits.hpp"
#include "plugins/media/packets/sequence_header.hpp"
#include "plugins/media/packets/units.hpp"

namespace penstock::media {
namespace {

constexpr std::size_t kMaxParameterSets = 32;
constexpr std::size_t kMaxParameterSetBytes = 4096;
/// A stream that has had a clean keyframe within so many packets has no need of lesser ones.
constexpr int kCleanReach = 600;

/// `bits` stands after the header of an SEI unit.
bool has_recovery_point(Bits bits) {
  const auto long_number = [&bits] {
    std::uint32_t sum = 0;
    for (std::uint32_t part = 255; part == 255; sum += part) part = bits.number(8);
    return sum;
  };
  while (bits.good()) {
    if (long_number() == 6) return true;
    bits.skip(8 * std::uint64_t{long_number()});
  }
  return false;
}

}  // namespace

void Inspector::describe(const Coding& coding, std::string_view headers) {
  const Coding before = std::exchange(coding_, coding);
  if (coding.codec == before.codec) coding_.held = before.held;
  // Their keyframes say it, and the container may not.
  if (coding.codec == before.codec && (coding.codec == Codec::vp8 || coding.codec == Codec::vp9)) {
    coding_ = before;
  }
  if (!headers.empty()) headers_ = headers;
}

Traits Inspector::inspect(std::string_view packet, std::optional<std::int64_t> stamp_ns,
                          bool flagged) {
  has_own_headers_ = false;
  Traits traits;
  switch (coding_.codec) {
    case Codec::h264:
      traits = inspect_h264(packet);
      break;
    case Codec::h265:
      traits = inspect_h265(packet);
      break;
    case Codec::mpeg1:
    case Codec::mpeg2:
      traits = inspect_mpeg2(packet);
      break;
    case Codec::mpeg4:
      traits = inspect_mpeg4(packet);
      break;
    case Codec::vp8:
      return inspect_vp8(packet);
    case Codec::vp9:
      return inspect_vp9(packet);
    case Codec::av1:
    case Codec::other:
      return {.access = flagged ? Access::closed : Access::none};
    case Codec::jpeg:
      return inspect_jpeg(packet);
  }
  if (traits.is_clean()) {
    since_clean_ = 0;
  } else if (since_clean_ && ++*since_clean_ > kCleanReach) {
    since_clean_.reset();
  } else if (since_clean_) {
    traits.access = Access::none;
  }
  if (coding_.codec != Codec::h265) find_leading(traits, stamp_ns);  // Its units say so.
  return traits;
}

void Inspector::find_leading(Traits& traits, std::optional<std::int64_t> stamp_ns) {
  if (traits.is_keyframe()) {
    may_lead_ = traits.access != Access::closed;
    key_stamp_ns_ = stamp_ns;
    return;
  }
  if (traits.is_shown) {
    // In the older codecs such B-frames always lead, whatever a muxer has made of their stamps.
    const bool is_later =
        coding_.codec == Codec::h264 && stamp_ns && key_stamp_ns_ && *stamp_ns > *key_stamp_ns_;
    may_lead_ = may_lead_ && traits.is_bipredicted && !is_later;
  }
  traits.is_leading = may_lead_;
}

Traits Inspector::inspect_h264(std::string_view packet) {
  bool recovers = false;
  for (Units units(packet); units.next();) {
    Bits bits = units.bits();
    const bool is_reference = bits.number(3) % 4 != 0;
    const std::uint32_t type = bits.number(5);
    if (type == 6) recovers = recovers || has_recovery_point(Bits(units.whole().substr(1)));
    if (type == 7) coding_.held = held_pictures_in(Codec::h264, units.whole());
    if (type == 7 || type == 8) keep_parameter_set(units.whole());
    has_own_headers_ = has_own_headers_ || type == 7;
    if (type != 1 && type != 2 && type != 5) continue;

    bits.code();
    const std::uint32_t slice_type = bits.code() % 5;
    Traits traits{.is_disposable = !is_reference, .is_bipredicted = slice_type == 1};
    if (type == 5) {
      traits.access = Access::closed;
    } else if (slice_type == 2 || slice_type == 4) {
      traits.access = recovers || has_own_headers_ ? Access::open : Access::unsure;
    } else if (recovers) {
      traits.access = Access::gradual;
    }
    if (coding_.is_interlaced && is_one_h264_field(packet)) {
      pair_field(traits);
    } else {
      awaits_second_field_ = false;
    }
    return traits;
  }
  return {.is_shown = false};
}

/// The flag lies behind fields whose sizes are in the parameter sets, so libavcodec reads it.
bool Inspector::is_one_h264_field(std::string_view packet) {
  const AvLog quiet;
  std::string padded;
  if (!field_parser_) {
    field_parser_.reset(av_parser_init(AV_CODEC_ID_H264));
    field_context_.reset(avcodec_alloc_context3(nullptr));
    if (!field_parser_ || !field_context_) throw std::bad_alloc();
    field_parser_->flags |= PARSER_FLAG_COMPLETE_FRAMES;
    field_context_->codec_id = AV_CODEC_ID_H264;
    padded = headers_;
  }
  padded += packet;
  const auto size = static_cast<int>(padded.size());
  padded.append(AV_INPUT_BUFFER_PADDING_SIZE, '\0');
  std::uint8_t* out = nullptr;
  int out_size = 0;
  av_parser_parse2(field_parser_.get(), field_context_.get(), &out, &out_size,
                   reinterpret_cast<const std::uint8_t*>(padded.data()), size, 0, 0, 0);
  const AVPictureStructure structure = field_parser_->picture_structure;
  if (structure != AV_PICTURE_STRUCTURE_TOP_FIELD &&
      structure != AV_PICTURE_STRUCTURE_BOTTOM_FIELD) {
    return false;
  }
  int fields = 0;
  for (Units units(packet); units.next();) {
    Bits bits = units.bits();
    const std::uint32_t type = bits.number(8) % 32;
    if ((type == 1 || type == 5) && bits.code() == 0) ++fields;
  }
  return fields < 2;
}

void Inspector::pair_field(Traits& traits) {
  const bool is_second = awaits_second_field_ && !traits.is_clean();
  awaits_second_field_ = !is_second;
  traits.is_disposable = false;  // A decoder would pair the other with a stranger.
  traits.is_shown = !is_second;
  if (is_second) traits.access = Access::none;
}

Traits Inspector::inspect_h265(std::string_view packet) {
  Access least = Access::none;
  for (Units units(packet); units.next();) {
    Bits bits = units.bits();
    const std::uint32_t type = bits.number(7) % 64;
    if (bits.number(6) != 0) continue;  // Another view or quality layer.
    const int layer = static_cast<int>(bits.number(3)) - 1;
    has_own_headers_ = has_own_headers_ || type == 33;
    if (type == 33) top_layer_ = static_cast<int>(bits.number(7) % 8);
    if (type == 33) coding_.held = held_pictures_in(Codec::h265, units.whole());
    if (type >= 32 && type <= 34) keep_parameter_set(units.whole());
    if (type == 39 && has_recovery_point(Bits(
                          units.whole().substr(std::min<std::size_t>(2, units.whole().size())))))
      least = Access::gradual;
    // With intra refresh, x265 marks such a point by its parameter sets alone.
    if (type == 33) least = Access::gradual;
    if (type >= 32) continue;
    const bool is_instant = type == 19 || type == 20;
    if (type >= 16) may_lead_ = !is_instant;
    return {.access = type < 16    ? least
                      : is_instant ? Access::closed
                                   : Access::open,
            .is_disposable = type < 16 && type % 2 == 0 && layer >= top_layer_,
            .is_leading = may_lead_ && type >= 6 && type <= 9};
  }
  return {.is_shown = false};
}

Traits Inspector::inspect_mpeg2(std::string_view packet) {
  Traits traits{.is_shown = false};
  bool is_closed = false;
  int fields = 0;
  for (Units units(packet); units.next();) {
    Bits bits = units.bits();
    const std::uint32_t code = bits.number(8);
    has_own_headers_ = has_own_headers_ || code == 0xb3;
    if (code == 0xb8) is_closed = bits.number(26) % 2 == 1;
    if (code == 0xb5 && bits.number(4) == 8 && bits.number(20) % 4 != 3) ++fields;
    if (code == 0 && !std::exchange(traits.is_shown, true)) {
      const std::uint32_t type = bits.number(13) % 8;
      if (type == 1) traits.access = is_closed ? Access::closed : Access::open;
      traits.is_disposable = traits.is_bipredicted = type == 3;
    }
    if (code == 1 && fields == 0) break;  // The first slice of a whole frame.
  }
  if (fields == 1) {
    // Both fields of a keyframe may stand alone, and the second begins nothing.
    if (awaits_second_field_ && !has_own_headers_) {
      traits.access = Access::none;
    }
    pair_field(traits);
  } else {
    awaits_second_field_ = false;
  }
  return traits;
}

Traits Inspector::inspect_mpeg4(std::string_view packet) {
  for (Units units(packet); units.next();) {
    Bits bits = units.bits();
    const std::uint32_t code = bits.number(8);
    has_own_headers_ = has_own_headers_ || code >> 4 == 2;
    if (code != 0xb6) continue;
    const std::uint32_t type = bits.number(2);
    return {.access = type == 0 ? Access::open : Access::none, .is_bipredicted = type == 2};
  }
  return {.is_shown = false};
}

/// Some cameras never send the marker that ends a picture.
Traits Inspector::inspect_jpeg(std::string_view packet) {
  const bool has_end = packet.ends_with("\xff\xd9");
  const bool is_cut_short = !has_end && ends_jpegs_.value_or(true);
  ends_jpegs_ = has_end || ends_jpegs_.value_or(false);
  return {.access = Access::closed, .is_disposable = true, .is_cut_short = is_cut_short};
}

Traits Inspector::inspect_vp8(std::string_view packet) {
  Bits bits(packet);
  const std::uint32_t tag = bits.number(8);
  const Traits traits{.access = tag % 2 == 0 && packet.size() >= 10 ? Access::closed : Access::none,
                      .is_shown = (tag & 0x10) != 0};
  if (!traits.is_keyframe()) return traits;
  bits.skip(40);
  for (std::uint32_t* side : {&coding_.width, &coding_.height}) {
    *side = bits.number(8);
    *side += bits.number(8) % 64 * 256;
  }
  coding_.matrix = coding_.matrix.value_or(ColorMatrix::bt601);
  return traits;
}

Traits Inspector::inspect_vp9(std::string_view packet) {
  Bits bits(packet);
  if (bits.number(2) != 2) return {};
  std::uint32_t profile = bits.number(1);
  profile += 2 * bits.number(1);
  bits.skip(profile == 3 ? 1 : 0);
  if (bits.flag()) return {};  // It shows an earlier frame.
  const bool is_key = !bits.flag();
  const bool is_superframe = static_cast<std::uint8_t>(packet.back()) >> 5 == 6;
  Traits traits{.is_shown = bits.flag() || is_superframe};
  bits.skip(1);
  if (!is_key || bits.number(24) != 0x498342) return traits;

  // The H.273 numbers of its colour spaces.
  constexpr std::array kCoefficients{2, 5, 1, 6, 7, 9, 2, 0};
  bits.skip(profile >= 2 ? 1 : 0);
  const int coefficients = kCoefficients.at(bits.number(3));
  if (const auto matrix = matrix_of(coefficients)) coding_.matrix = matrix;
  if (coefficients != 0 && bits.flag()) coding_.full_range = true;
  bits.skip(profile % 2 == 0 ? 0 : coefficients == 0 ? 1 : 3);
  coding_.width = bits.number(16) + 1;
  coding_.height = bits.number(16) + 1;
  traits.access = Access::closed;
  return traits;
}

/// A later set replaces an earlier one of its number in the decoder too, so they need not be told
/// apart here.
void Inspector::keep_parameter_set(std::string_view unit) {
  unit = unit.substr(0, unit.find_last_not_of('\0') + 1);
  if (unit.size() > kMaxParameterSetBytes) return;
  std::erase(parameter_sets_, unit);
  if (parameter_sets_.size() == kMaxParameterSets) parameter_sets_.pop_front();
  parameter_sets_.emplace_back(unit);
  headers_.clear();
  for (const std::string& each : parameter_sets_)
    headers_.append(1, '\0').append(kStartCode) += each;
}

}  // namespace penstock::media
