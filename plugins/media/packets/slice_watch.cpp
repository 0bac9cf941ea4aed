// The rules are those of H.264 section 7.4.3, and of H.262 section 6.1.2.2.

#include "plugins/media/packets/slice_watch.hpp"

#include <string>

#include "plugins/media/packets/bits.hpp"
#include "plugins/media/packets/units.hpp"

namespace penstock::media {
namespace {

/// Each row of an MPEG-2 picture begins a slice, whose start code is the row's number.
bool skips_rows(std::string_view packet, std::uint32_t height) {
  constexpr std::uint32_t kLastRow = 0xaf;
  if (height > 16 * kLastRow) return false;
  std::uint32_t rows = 0;  // That the picture must have; 0 until one has begun.
  std::uint32_t row = 0;
  for (Units units(packet); units.next();) {
    Bits bits = units.bits();
    const std::uint32_t code = bits.number(8);
    if (code == 0xb5 && bits.number(4) == 8) {
      if (row < rows) return true;
      const bool is_field = bits.number(20) % 4 != 3;
      rows = height / (is_field ? 32 : 16);
      row = 0;
    } else if (rows > 0 && code >= 1 && code <= kLastRow) {
      if (code != row && code != row + 1) return true;
      row = code;
    }
  }
  return row < rows;
}

}  // namespace

bool SliceWatch::shows_loss(const Coding& coding, std::string_view packet, bool is_last) {
  if (coding.codec == Codec::h264) return skips_frames(packet);
  if (coding.codec == Codec::h265) {
    return h265_.lacks_reference(packet) || (is_last && h265_.is_cut(packet));
  }
  return coding.codec == Codec::mpeg2 && skips_rows(packet, coding.height);
}

/// A picture's number is that of the last one that others may lean on, or one more.
bool SliceWatch::skips_frames(std::string_view packet) {
  constexpr std::size_t kSliceHeaderBytes = 24;
  bool has_sets = false;
  for (Units units(packet); units.next();) {
    const std::uint32_t header = units.bits().number(8);
    const std::uint32_t type = header % 32;
    if (type == 7) take_numbering(frame_numbering_in(units.whole()));
    has_sets = has_sets || type == 7;
    if (type != 1 && type != 5) continue;
    if (!numbering_ || numbering_->bits == 0 || has_rival_sets_) return false;

    const std::string start = unescaped(units.start(kSliceHeaderBytes));
    Bits bits(start);
    bits.skip(8);
    bits.code();
    const bool is_intra = bits.code() % 5 == 2;
    bits.code();
    const std::uint32_t number = bits.number(numbering_->bits);
    // Streams may have been joined at any keyframe, less the frames that lead it.
    if (type != 5 && (has_sets || is_intra)) {
      last_reference_.reset();
      return false;
    }
    // The count may also start again, by an order that stands deep in the last picture's header.
    const bool skips = last_reference_ && number > 1 && number != *last_reference_ &&
                       number != *last_reference_ + 1;
    if (skips) last_reference_.reset();
    if (header / 32 != 0) last_reference_ = number;
    return skips;
  }
  return false;
}

void SliceWatch::take_numbering(FrameNumbering numbering) {
  if (numbering_ && numbering_->set != numbering.set) has_rival_sets_ = true;
  numbering_ = numbering;
}

}  // namespace penstock::media
