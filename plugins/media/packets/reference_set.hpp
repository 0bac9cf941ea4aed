#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plugins/media/packets/bits.hpp"

namespace penstock::media {

/// A picture that an H.265 decoder must hold for the short term.
struct Reference {
  std::int64_t distance = 0;  ///< In the order of showing, from the picture that names it.
  bool is_used = false;       ///< If not, it is only kept for later ones.
};

/// The earlier pictures and then the later ones, each from the nearest on.
using ReferenceSet = std::vector<Reference>;

/// Reads an `st_ref_pic_set` (section 7.3.7). It may be written as changes to one of `earlier`: the
/// last, or in a slice any.
ReferenceSet read_reference_set(Bits& bits, std::span<const ReferenceSet> earlier,
                                bool is_in_slice);

}  // namespace penstock::media
