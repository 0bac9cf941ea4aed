#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "plugins/media/packets/coded_frame.hpp"
#include "plugins/media/packets/h265_watch.hpp"
#include "plugins/media/packets/sequence_header.hpp"

namespace penstock::media {

/// Follows the numbers in the slices of a bare stream, which has no container to tell of a hole.
/// They show one whichever decoder gets the stream. It belongs to the reader's thread.
class SliceWatch {
 public:
  /// For each packet. Only H.264, H.265 and MPEG-2 have such numbers.
  bool shows_loss(const Coding& coding, std::string_view packet, bool is_last);

 private:
  bool skips_frames(std::string_view packet);
  void take_numbering(FrameNumbering numbering);

  H265Watch h265_;
  std::optional<FrameNumbering> numbering_;
  bool has_rival_sets_ = false;  ///< Then only a slice's picture set would say which one holds.
  std::optional<std::uint32_t> last_reference_;
};

}  // namespace penstock::media
