#include "plugins/media/packets/coded_frame.hpp"

#include <algorithm>
#include <array>

#include "pipeline/api/log.hpp"
#include "pipeline/api/source.hpp"
#include "plugins/media/packets/libav.hpp"

namespace penstock::media {

std::string_view name_of(Codec codec) {
  constexpr std::array kNames{"h264",  "h265",  "vp8",   "vp9",  "av1",
                              "mpeg1", "mpeg2", "mpeg4", "jpeg", "other"};
  return kNames.at(static_cast<std::size_t>(codec));
}

std::string_view name_of(const Coding& coding) {
  return coding.other ? avcodec_get_name(coding.other->parameters->codec_id)
                      : name_of(coding.codec);
}

void check_size(std::int64_t width, std::int64_t height) {
  if (std::max(width, height) <= kMaxFrameSide) return;
  throw SourceError(SourceState::unsupported, concat("the picture is ", width, "×", height,
                                                     "; the limit is ", kMaxFrameSide, " a side"));
}

ColorMatrix usual_matrix(std::uint32_t rows) {
  constexpr std::uint32_t kMaxStandardDefinitionRows = 576;
  return rows > kMaxStandardDefinitionRows ? ColorMatrix::bt709 : ColorMatrix::bt601;
}

std::optional<ColorMatrix> matrix_of(int coefficients) {
  if (coefficients == 1 || coefficients == 7) return ColorMatrix::bt709;
  if (coefficients >= 4 && coefficients <= 6) return ColorMatrix::bt601;
  if (coefficients == 9 || coefficients == 10) return ColorMatrix::bt2020;
  return std::nullopt;
}

}  // namespace penstock::media
