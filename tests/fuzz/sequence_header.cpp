// The parameter sets of H.264 and H.265.

#include "plugins/media/packets/sequence_header.hpp"

#include "tests/fuzz/targets.hpp"

namespace penstock::fuzz {
namespace {

using media::Codec;

/// Accepted is what declares the full range, in either codec and either form.
bool check_sequence_header(std::string_view input) {
  bool is_full = false;
  for (const Codec codec : {Codec::h264, Codec::h265}) {
    const std::optional<bool> in_stream = media::full_range_in_stream(codec, input);
    const std::string longer = concat(input, std::string_view("\0\0\1\x68\xff", 5));
    require(media::full_range_in_stream(codec, longer) == in_stream, "a unit ends at a start code");
    static_cast<void>(media::held_pictures_in(codec, input));
    is_full |= in_stream == true || media::full_range_in_codec_data(codec, input) == true;
  }
  return is_full;
}

}  // namespace

Target sequence_header() {
  const std::string h264 = "6764000dacd94141fb016c800000030080000019078a14cb";
  const std::string h265 =
      "42010101600000030090000003000003003ca00a080f165959a4932bc05b020000030002000003003210";
  return {"sequence_header",
          check_sequence_header,
          {from_hex("00000001" + h264), from_hex("0164000dffe10018" + h264),
           from_hex("00000001" + h265),
           from_hex("0101600000009000000000003cf000fcfdf8f800000f01210001002a" + h265)}};
}

}  // namespace penstock::fuzz
