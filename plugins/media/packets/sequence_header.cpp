// The fields are those of H.264 and H.265, section 7.3.2 and annex E of each. Most are read
// only to get past them.

#include "plugins/media/packets/sequence_header.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "plugins/media/packets/bits.hpp"

namespace penstock::media {
namespace {

/// Reads so many codes into `surfaces`, and returns the last.
std::uint32_t note_surfaces(Bits& bits, int codes, std::uint64_t& surfaces) {
  std::uint32_t code = 0;
  while (codes-- > 0) surfaces = surfaces * 8209 + (code = bits.code());
  return code;
}

void skip_h264_scaling_list(Bits& bits, int size) {
  for (std::uint32_t scale = 8; size > 0 && scale % 256 != 0; --size) {
    const std::uint32_t code = bits.code();
    scale += code % 2 == 1 ? (code + 1) / 2 : -(code / 2);
  }
}

/// Such a stream may hold any number of pictures for reordering, unless it goes on to say.
HeldPictures read_to_h264_usability(Bits& bits, FrameNumbering& numbering) {
  constexpr std::array kProfilesWithChroma{44U,  83U,  86U,  100U, 110U, 118U, 122U,
                                           128U, 134U, 135U, 138U, 139U, 244U};
  std::uint64_t surfaces = 0;
  const std::uint32_t profile = bits.number(8);
  bits.skip(16);
  numbering.set = bits.code();
  bool has_planes_apart = false;
  if (std::ranges::count(kProfilesWithChroma, profile) > 0) {
    const bool is_444 = note_surfaces(bits, 1, surfaces) == 3;
    has_planes_apart = is_444 && bits.flag();
    note_surfaces(bits, 2, surfaces);  // Depths.
    bits.skip(1);
    const int lists = !bits.flag() ? 0 : is_444 ? 12 : 8;
    for (int list = 0; list < lists; ++list) {
      if (bits.flag()) skip_h264_scaling_list(bits, list < 6 ? 16 : 64);
    }
  }
  const std::uint32_t extra_number_bits = bits.code();
  const std::uint32_t order_type = bits.code();
  if (order_type == 0) bits.code();
  if (order_type == 1) {
    bits.skip(1);
    bits.skip_codes(2);
    bits.skip_codes(bits.code());
  }
  const std::uint32_t references = bits.code();
  const bool may_skip_numbers = bits.flag();
  if (!may_skip_numbers && !has_planes_apart && references > 0 && extra_number_bits <= 12) {
    numbering.bits = 4 + static_cast<int>(extra_number_bits);
  }
  note_surfaces(bits, 2, surfaces);  // The size.
  const bool has_fields = !bits.flag();
  bits.skip(has_fields ? 2 : 1);
  if (bits.flag()) bits.skip_codes(4);  // Cropping.
  return {.in_order = has_fields ? 0 : references + 1, .surfaces = surfaces};
}

/// From behind the range of levels, or where that would be. Gives `max_dec_frame_buffering`.
std::optional<std::uint32_t> read_h264_buffering(Bits& bits) {
  if (bits.flag()) bits.skip_codes(2);  // The place of chroma.
  if (bits.flag()) bits.skip(65);       // Timing.
  bool has_buffer_model = false;
  for (int model = 0; model < 2; ++model) {
    if (!bits.flag()) continue;
    has_buffer_model = true;
    std::uint64_t rates = std::uint64_t{bits.code()} + 1;
    for (bits.skip(8); rates > 0 && bits.good(); --rates) {
      bits.skip_codes(2);
      bits.skip(1);
    }
    bits.skip(20);
  }
  bits.skip(has_buffer_model ? 2 : 1);
  if (!bits.flag()) return std::nullopt;
  bits.skip(1);
  bits.skip_codes(5);
  const std::uint32_t frames = bits.code();
  return bits.good() ? std::optional(frames) : std::nullopt;
}

void skip_h265_profiles(Bits& bits, std::uint32_t sub_layers) {
  bits.skip(96);
  std::uint64_t of_sub_layers = sub_layers > 0 ? 2 * (8 - sub_layers) : 0;
  for (std::uint32_t layer = 0; layer < sub_layers; ++layer) {
    if (bits.flag()) of_sub_layers += 88;
    if (bits.flag()) of_sub_layers += 8;
  }
  bits.skip(of_sub_layers);
}

void skip_h265_scaling_lists(Bits& bits) {
  for (int size = 0; size < 4; ++size) {
    const int values = size == 0 ? 16 : size == 1 ? 64 : 65;
    for (int list = 0; list < (size == 3 ? 2 : 6); ++list) {
      bits.skip_codes(bits.flag() ? values : 1);
    }
  }
}

HeldPictures read_to_h265_usability(Bits& bits, PictureNaming& naming) {
  constexpr std::uint32_t kMostReferenceSets = 64;
  bits.skip(4);
  const std::uint32_t sub_layers = bits.number(3);
  bits.skip(1);
  skip_h265_profiles(bits, sub_layers);
  naming.set = bits.code();
  std::uint64_t surfaces = 0;
  naming.has_planes_apart = note_surfaces(bits, 1, surfaces) == 3 && bits.flag();
  note_surfaces(bits, 2, surfaces);     // The size.
  if (bits.flag()) bits.skip_codes(4);  // Cropping.
  note_surfaces(bits, 2, surfaces);     // Depths.
  const std::uint64_t order_bits = std::uint64_t{bits.code()} + 4;
  if (order_bits <= 16) naming.order_bits = static_cast<int>(order_bits);
  bits.skip_codes(bits.flag() ? 3 * sub_layers : 0);
  const std::uint32_t pictures = bits.code() + 1;
  const bool reorders = bits.code() > 0;
  bits.code();
  bits.skip_codes(6);  // Sizes of blocks.
  if (const bool scales = bits.flag(); scales && bits.flag()) skip_h265_scaling_lists(bits);
  bits.skip(2);
  if (bits.flag()) {  // Raw samples.
    bits.skip(8);
    bits.skip_codes(2);
    bits.skip(1);
  }
  for (std::uint32_t left = std::min(bits.code(), kMostReferenceSets); left > 0; --left) {
    naming.reference_sets.push_back(read_reference_set(bits, naming.reference_sets, false));
  }
  if (bits.flag()) {  // Long-term references.
    for (std::uint32_t left = bits.code(); left > 0 && bits.good(); --left) {
      bits.skip(order_bits + 1);
    }
  }
  bits.skip(2);
  // A parser may show a picture only after the one that takes its place has been decoded.
  return {
      .in_order = pictures, .in_any_order = pictures + (reorders ? 1 : 0), .surfaces = surfaces};
}

/// The usability information begins alike in both.
bool read_full_range(Bits& bits) {
  if (bits.flag() && bits.number(8) == 255) bits.skip(32);  // The shape of a pixel.
  if (bits.flag()) bits.skip(1);                            // Overscan.
  if (!bits.flag()) return false;
  const bool is_full = bits.number(4) % 2 == 1;
  if (bits.flag()) bits.skip(24);  // Colours.
  return is_full;
}

struct SequenceHeader {
  HeldPictures held;
  FrameNumbering numbering;
  PictureNaming naming;
  bool is_full_range = false;
};

std::optional<SequenceHeader> read_unit(Codec codec, std::string_view unit) {
  const bool is_h264 = codec == Codec::h264;
  const std::uint32_t first = Bits(unit).number(8);
  if (is_h264 ? first % 32 != 7 : first != 2 * 33) return std::nullopt;
  const std::string bytes = unescaped(unit);
  Bits bits(bytes);
  bits.skip(is_h264 ? 8 : 16);
  SequenceHeader header;
  header.held = is_h264 ? read_to_h264_usability(bits, header.numbering)
                        : read_to_h265_usability(bits, header.naming);
  const bool has_usability = bits.flag();
  header.is_full_range = has_usability && read_full_range(bits);
  if (!bits.good()) return std::nullopt;
  if (is_h264 && has_usability && header.held.in_order > 0) {
    const auto frames = read_h264_buffering(bits);
    if (frames) header.held.in_any_order = std::max(*frames + 1, header.held.in_order);
  }
  return header;
}

std::optional<bool> full_range_in_unit(Codec codec, std::string_view unit) {
  const auto header = read_unit(codec, unit);
  return header ? std::optional(header->is_full_range) : std::nullopt;
}

}  // namespace

std::string unescaped(std::string_view unit) {
  std::string bytes;
  int zeros = 0;
  for (const char byte : unit) {
    if (zeros < 2 || byte != 3) bytes += byte;
    zeros = byte == 0 ? zeros + 1 : 0;
  }
  return bytes;
}

FrameNumbering frame_numbering_in(std::string_view unit) {
  return read_unit(Codec::h264, unit).value_or(SequenceHeader{}).numbering;
}

PictureNaming picture_naming_in(std::string_view unit) {
  return read_unit(Codec::h265, unit).value_or(SequenceHeader{}).naming;
}

HeldPictures held_pictures_in(Codec codec, std::string_view unit) {
  return read_unit(codec, unit).value_or(SequenceHeader{}).held;
}

std::optional<bool> full_range_in_stream(Codec codec, std::string_view bytes) {
  constexpr std::string_view kStart{"\0\0\1", 3};
  for (std::size_t at = 0; (at = bytes.find(kStart)) != bytes.npos;) {
    bytes.remove_prefix(at + kStart.size());
    const auto found = full_range_in_unit(codec, bytes.substr(0, bytes.find(kStart)));
    if (found) return found;
  }
  return std::nullopt;
}

std::optional<bool> full_range_in_codec_data(Codec codec, std::string_view bytes) {
  Bits bits(bytes);
  bits.take_bytes(codec == Codec::h264 ? 6 : 23);
  if (codec == Codec::h264) return full_range_in_unit(codec, bits.take_bytes(bits.number(16)));
  while (bits.good()) {  // A list for each type of unit.
    bits.skip(8);
    for (std::uint32_t left = bits.number(16); left > 0 && bits.good(); --left) {
      const auto found = full_range_in_unit(codec, bits.take_bytes(bits.number(16)));
      if (found) return found;
    }
  }
  return std::nullopt;
}

}  // namespace penstock::media
