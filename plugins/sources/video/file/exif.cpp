// EXIF (CIPA DC-008) and the multi-picture index (CIPA DC-007) are both directories of TIFF's.

#include "plugins/sources/video/file/exif.hpp"

#include <array>

#include "plugins/sources/byte_order.hpp"

namespace penstock {
namespace {

using namespace std::string_view_literals;

/// 0 past the end.
std::uint32_t number_at(std::string_view bytes, std::size_t at, std::size_t width, bool is_big) {
  if (at + width > bytes.size()) return 0;
  return static_cast<std::uint32_t>(read_unsigned(bytes.substr(at, width), is_big));
}

bool is_tiff(std::string_view bytes) {
  return bytes.starts_with("II*\0"sv) || bytes.starts_with("MM\0*"sv);
}

/// The one whole number that the first directory has under this tag, or 0.
std::uint32_t value_of(std::string_view tiff, std::uint32_t tag) {
  constexpr std::uint32_t kShort = 3;
  const bool is_big = tiff.starts_with("MM");
  const std::size_t first = number_at(tiff, 4, 4, is_big);
  for (std::size_t k = 0; k < number_at(tiff, first, 2, is_big); ++k) {
    const std::size_t entry = first + 2 + 12 * k;
    if (number_at(tiff, entry, 2, is_big) != tag) continue;
    return number_at(tiff, entry + 8, number_at(tiff, entry + 2, 2, is_big) == kShort ? 2 : 4,
                     is_big);
  }
  return 0;
}

/// What follows `name` in one of the segments before the scan. A thumbnail's do not count.
std::string_view segment_of(std::string_view jpeg, std::string_view name) {
  constexpr std::uint32_t kScan = 0xffda;
  for (std::size_t at = 2; at + 4 < jpeg.size() && jpeg[at] == '\xff';) {
    if (number_at(jpeg, at, 2, true) == kScan) break;
    const std::size_t size = number_at(jpeg, at + 2, 2, true);
    const std::string_view body = jpeg.substr(at + 4, size);
    if (body.starts_with(name)) return body.substr(name.size());
    at += 2 + size;
  }
  return {};
}

std::string_view exif_of(std::string_view picture) {
  constexpr std::string_view kName = "Exif\0\0"sv;
  if (picture.starts_with("\xff\xd8")) return segment_of(picture, kName);
  const bool is_png = picture.starts_with("\x89PNG");
  if (!is_png && !picture.starts_with("RIFF")) return picture;
  for (std::size_t at = is_png ? 8 : 12; at + 8 < picture.size();) {
    const std::size_t size = number_at(picture, is_png ? at : at + 4, 4, is_png);
    if (picture.substr(is_png ? at + 4 : at, 4) == (is_png ? "eXIf" : "EXIF")) {
      const std::string_view body = picture.substr(at + 8, size);
      return body.starts_with(kName) ? body.substr(kName.size()) : body;
    }
    at += 8 + size + (is_png ? 4 : size % 2);
  }
  return {};
}

}  // namespace

std::optional<Orientation> exif_orientation(std::string_view picture) {
  using enum Orientation;
  constexpr std::array kByNumber{upright,   upright,   flip_horizontal, rotate_180, flip_vertical,
                                 transpose, rotate_90, transverse,      rotate_270};
  const std::string_view exif = exif_of(picture);
  if (!is_tiff(exif)) return std::nullopt;
  const std::uint32_t number = value_of(exif, 0x112);
  return number < kByNumber.size() ? kByNumber.at(number) : upright;
}

std::uint32_t attached_pictures(std::string_view jpeg) {
  const std::string_view index = segment_of(jpeg, "MPF\0"sv);
  const std::uint32_t pictures = is_tiff(index) ? value_of(index, 0xb001) : 0;
  return pictures > 0 ? pictures - 1 : 0;
}

}  // namespace penstock
