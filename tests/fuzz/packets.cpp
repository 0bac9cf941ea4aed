// The headers of compressed frames, and the framing of JPEG.

#include "plugins/media/packets/inspector.hpp"
#include "plugins/media/packets/jpeg_framer.hpp"
#include "plugins/media/packets/slice_watch.hpp"
#include "tests/fuzz/targets.hpp"

namespace penstock::fuzz {
namespace {

std::vector<std::string> jpegs_in(std::string_view input, std::size_t piece_bytes) {
  std::vector<std::string> found;
  media::JpegFramer framer;
  for (std::size_t at = 0; at < input.size(); at += piece_bytes) {
    framer.add(input.substr(at, piece_bytes));
    while (const auto jpeg = framer.next()) found.emplace_back(jpeg->bytes);
  }
  return found;
}

/// Accepted is what holds a JPEG, or a keyframe of some codec.
bool check_packets(std::string_view input) {
  const std::vector<std::string> jpegs = jpegs_in(input, input.size());
  require(jpegs_in(input, 1) == jpegs, "pictures do not depend on how their bytes arrive");
  bool has_keyframe = false;
  using enum media::Codec;
  for (const media::Codec codec : {h264, h265, vp9, mpeg2, mpeg4}) {
    media::Inspector inspector;
    media::SliceWatch slices;
    inspector.describe({.codec = codec, .is_interlaced = true}, "");
    for (int repeat = 0; repeat < 2 && !input.empty(); ++repeat) {
      const media::Traits traits = inspector.inspect(input, std::nullopt, false);
      slices.shows_loss({.codec = codec, .height = 64}, input, repeat == 1);
      require(!traits.is_keyframe() || !traits.is_leading, "a keyframe leads nothing");
      has_keyframe = has_keyframe || traits.is_keyframe();
    }
    require(inspector.lacking_headers().size() < 1 << 18, "headers are bounded");
  }
  return has_keyframe || !jpegs.empty();
}

}  // namespace

Target packets() {
  return {"packets",
          check_packets,
          {from_hex("ffd8ffe10006ffd8ffd9ffc0000b080010002001011100ffda0002a1ff00b2ffd0c3ffd9"),
           from_hex("000000016764000dacd94141fb0110000000016806000001060601c48000000165888400"),
           from_hex("0000000140010c01000000014201010160000000012601af08"),
           from_hex("824983420027f0167000"),
           from_hex("000001b800080040000001000008ff000001b58ffff3"), from_hex("000001b610")}};
}

}  // namespace penstock::fuzz
