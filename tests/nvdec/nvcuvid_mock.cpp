// Stands in for libnvcuvid.so.1. It takes 4:2:0 H.264 of 8 or 10 bits, and decodes nothing.

#include <vector>

#include "tests/nvdec/mock.hpp"

namespace penstock::mock {

std::atomic<bool> refuses_decoders;

namespace {

/// The layout of `CUVIDDECODECAPS`, as far as it is used.
struct Abilities {
  int codec, chroma, extra_bits, unused[3];  // NOLINT(*-avoid-c-arrays)
  bool is_supported;
  unsigned max_width, max_height, max_blocks;
  std::uint16_t min_width, min_height;
};

/// How `CUVIDDECODECREATEINFO` begins.
struct Size {
  std::size_t width, height;
};

struct Decoder {
  unsigned pitch;
  std::vector<std::uint8_t> picture;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the driver's interface.
extern "C" {

int cuvidGetDecoderCaps(Abilities* asked) {
  constexpr int kH264 = 4;
  asked->is_supported = asked->codec == kH264 && asked->chroma == 1 && asked->extra_bits <= 2;
  asked->min_width = asked->min_height = 48;
  asked->max_width = asked->max_height = 4096;
  return 0;
}
int cuvidCreateDecoder(Decoder** made, const Size* size) {
  constexpr int kOutOfMemory = 2;
  std::this_thread::sleep_for(std::chrono::milliseconds(busy_ms));
  if (refuses_decoders) return kOutOfMemory;
  const std::size_t pitch = 2 * size->width;
  *made = new Decoder{static_cast<unsigned>(pitch),
                      std::vector<std::uint8_t>(2 * pitch * size->height, kDecodedByte)};
  return 0;
}
int cuvidDestroyDecoder(Decoder* decoder) {
  delete decoder;
  return 0;
}
int cuvidMapVideoFrame64(Decoder* decoder, int /*index*/, void** memory, unsigned* pitch) {
  *memory = decoder->picture.data();
  *pitch = decoder->pitch;
  return 0;
}

// These only have to succeed, or to exist. They are all one function.
int cuvidDecodePicture() {
  return 0;
}
[[gnu::alias("cuvidDecodePicture")]] int cuvidUnmapVideoFrame64(), cuvidCtxLockCreate(),
    cuvidCtxLockDestroy(), cuvidCtxLock(), cuvidCtxUnlock(), cuvidCreateVideoParser(),
    cuvidParseVideoData(), cuvidDestroyVideoParser();
}
// NOLINTEND(readability-identifier-naming)

}  // namespace penstock::mock
