#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "plugins/media/packets/sequence_header.hpp"

namespace penstock::media {

/// `SliceWatch` for H.265, whose slices name the pictures that they lean on.
class H265Watch {
 public:
  /// For each packet: whether its picture leans on one that never came.
  bool lacks_reference(std::string_view packet);
  /// After that: whether its picture is cut short. It decodes that twice, in software.
  bool is_cut(std::string_view packet) const;

 private:
  void take_set(std::uint32_t type, std::string_view unit);
  bool follow_picture(std::uint32_t type, std::string_view slice);

  std::map<std::pair<std::uint32_t, std::uint32_t>, std::string> sets_;  ///< By type and number.
  std::map<std::uint32_t, PictureNaming> namings_;                       ///< By number.
  /// The order counts, as slices state them, of what a decoder holds. Unknown before a keyframe.
  std::optional<std::set<std::uint32_t>> held_;
};

}  // namespace penstock::media
