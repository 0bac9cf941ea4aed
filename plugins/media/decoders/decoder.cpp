#include "plugins/media/decoders/decoder.hpp"

namespace penstock::media {

Picture lend_nv12(kernels::ToNv12Args& args, PictureMemory& memory, bool on_device) {
  Picture picture{.format = {.width = static_cast<std::uint32_t>(args.width),
                             .height = static_cast<std::uint32_t>(args.height),
                             .pixels = PixelFormat::nv12}};
  Item& item = picture.item;
  const auto pitch = static_cast<std::uint32_t>(args.pitch());
  item.slot = memory.lend(args.nv12_bytes(), on_device);
  item.data = args.to = item.slot->memory.data();
  item.bytes = static_cast<std::uint32_t>(args.nv12_bytes());
  item.planes = {.offset = {0, pitch * picture.format.height}, .pitch = {pitch, pitch}};
  item.on_device = on_device;
  return picture;
}

void set_colors(FrameFormat& format, const Coding& coding, int coefficients, bool full_range) {
  format.matrix =
      matrix_of(coefficients).value_or(coding.matrix.value_or(usual_matrix(format.height)));
  format.full_range = full_range || coding.full_range;
}

}  // namespace penstock::media
