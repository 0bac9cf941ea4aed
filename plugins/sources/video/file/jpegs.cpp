// libavformat would give each picture that a camera has put behind a photo as a frame, and decode
// every photo once more to learn its size.

#include <array>

#include "pipeline/api/log.hpp"
#include "plugins/media/packets/jpeg_framer.hpp"
#include "plugins/media/packets/libav.hpp"
#include "plugins/sources/video/file/exif.hpp"
#include "plugins/sources/video/file/video_file.hpp"
#include "plugins/sources/video/packet_formats.hpp"

namespace penstock {
namespace {

using media::JpegFramer;

class Jpegs final : public VideoFile {
 public:
  explicit Jpegs(FileBytes& bytes)
      : bytes_(bytes),
        is_photo_(av_match_name(bytes.ending().c_str(), "jpg,jpeg,jpe,jfif,mpo") != 0) {
    if (is_photo_) framer_.expect(bytes.length().value_or(0));
  }

  std::optional<ReadPacket> next(PacketPlacer& placer) override {
    while (const std::optional<JpegFramer::Jpeg> jpeg = next_jpeg()) {
      const std::optional<Orientation> orientation = exif_orientation(jpeg->bytes);
      const bool is_new = jpeg->width != coding_.width || jpeg->height != coding_.height;
      // A preview, or chance bytes of a film, may also follow a photo with no index to name them.
      if (attached_ > 0 || (count_ > 0 && is_photo_ && is_new)) {
        attached_ -= attached_ > 0 ? 1 : 0;
        continue;
      }
      attached_ = attached_pictures(jpeg->bytes);
      is_cut_ = !jpeg->bytes.ends_with("\xff\xd9") && (count_ == 0 || has_ends_);
      has_ends_ = has_ends_ || jpeg->bytes.ends_with("\xff\xd9");
      if (count_++ == 0 || (is_new && jpeg->width > 0)) {
        coding_ = jpeg->coding();
        placer.describe(coding_, "", caps_for_recording(coding_, 0));
      }
      const auto bytes = std::as_bytes(std::span(jpeg->bytes));
      return ReadPacket{.bytes = {bytes.begin(), bytes.end()},
                        .orientation = orientation.value_or(Orientation::upright)};
    }
    return std::nullopt;
  }

  void check_whole() override {
    // An editor may leave the rest of an old photo behind a new one.
    if (count_ > 1 && !is_photo_ && framer_.has_skipped_scan()) {
      throw SourceError(SourceState::failed,
                        bytes_.name() + " is damaged: a picture has lost its start");
    }
    if (!is_cut_) return;
    throw SourceError(SourceState::failed,
                      bytes_.name() + " is truncated: it ends within a picture");
  }

 private:
  std::optional<JpegFramer::Jpeg> next_jpeg() {
    for (std::array<char, 64 << 10> piece{};;) {
      if (auto jpeg = framer_.next()) return jpeg;
      const std::size_t count = bytes_.read(std::as_writable_bytes(std::span(piece)));
      if (count == 0) return framer_.rest();
      framer_.add({piece.data(), count});
    }
  }

  FileBytes& bytes_;
  const bool is_photo_;
  JpegFramer framer_;
  media::Coding coding_;
  std::uint64_t count_ = 0;
  std::uint32_t attached_ = 0;  ///< Still to come, of the last picture's.
  bool has_ends_ = false;       ///< Some cameras never write the marker that ends a picture.
  bool is_cut_ = false;
};

}  // namespace

std::unique_ptr<VideoFile> open_jpegs(FileBytes& bytes) {
  return std::make_unique<Jpegs>(bytes);
}

}  // namespace penstock
