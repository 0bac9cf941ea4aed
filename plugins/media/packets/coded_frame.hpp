#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "pipeline/api/record.hpp"

// What a reader gives the decoders. Nothing here knows where a stream comes from.

namespace penstock::media {

enum class Codec : std::uint8_t { h264, h265, vp8, vp9, av1, mpeg1, mpeg2, mpeg4, jpeg, other };

struct OtherCoding;

/// How many pictures a decoder holds at once, with the one that it works on. 0 if that is not
/// known.
struct HeldPictures {
  std::uint32_t in_order = 0;  ///< If each is shown as soon as it is decoded.
  std::uint32_t in_any_order = 0;
  /// Differs with their coded size, chroma and depth.
  std::uint64_t surfaces = 0;

  bool operator==(const HeldPictures&) const = default;
};

/// What holds for a run of frames.
struct Coding {
  Codec codec = Codec::h264;
  std::uint32_t width = 0;  ///< 0 if it is not known before decoding.
  std::uint32_t height = 0;
  bool is_interlaced = false;
  // What the container says of the colours. The stream's own word counts first.
  std::optional<ColorMatrix> matrix;
  bool full_range = false;
  HeldPictures held;
  std::shared_ptr<const OtherCoding> other;  ///< For `Codec::other`, which only software decodes.

  bool operator==(const Coding&) const = default;
};

/// Whether decoding can begin at a frame.
enum class Access : std::uint8_t {
  none,
  gradual,  ///< It can, but the pictures are whole only from the next such frame on.
  unsure,   ///< It stands alone, but later frames may lean on earlier ones.
  open,     ///< It can, but for the frames that come after it and are shown before it.
  closed,   ///< Nothing after it leans on anything before it.
};

/// What the headers of one packet say.
struct Traits {
  Access access = Access::none;
  bool is_disposable = false;  ///< No other frame leans on it.
  bool is_shown = true;        ///< A second field or a hidden frame gives no picture of its own.
  bool is_leading = false;     ///< It follows an `open` frame, and is shown before that.
  bool is_bipredicted = false;
  bool is_cut_short = false;

  bool is_keyframe() const { return access != Access::none; }
  /// Whether another decoder can take over here with no harm to any picture.
  bool is_clean() const { return access >= Access::open; }
};

/// One packet, with all that is known of it. It does not change once it is in a stream.
struct CodedFrame : Traits {
  std::shared_ptr<const Packet> packet;
  Coding coding;

  std::uint64_t number = 0;  ///< Counts the stream's packets.
  std::uint32_t series = 0;  ///< It rises where a frame does not continue those before it.
  std::int64_t duration_ns = 0;
  std::optional<std::int64_t> start_pts_ns;  ///< Of the stream's first picture, if an edit says.
  /// If not, its `pts` is that of its place in the order of decoding.
  bool is_stamped = true;
  /// The stream has shown its frames in the order of decoding for long enough to count on that.
  bool is_in_order = false;
  /// It has not, or it is a file, which may begin to at any time and is in no hurry.
  bool may_reorder = false;
  bool follows_loss = false;
  bool is_live = false;

  // By `steady_ns`.
  std::int64_t read_ns = 0;
  /// When it would have come, had the input no bursts. A frame is late only from then on.
  std::int64_t due_ns = 0;

  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(packet->bytes.data()), packet->bytes.size()};
  }
};

/// Such as `h264`.
std::string_view name_of(Codec codec);
/// The same, and libavcodec's name for any other.
std::string_view name_of(const Coding& coding);

/// Throws `SourceError` for a picture past the limit.
void check_size(std::int64_t width, std::int64_t height);

/// What a stream with no colour tag is taken to have.
ColorMatrix usual_matrix(std::uint32_t rows);

/// From a `matrix_coefficients` of H.273. Nothing if it leaves that open.
std::optional<ColorMatrix> matrix_of(int coefficients);

}  // namespace penstock::media
