#pragma once

#include <string_view>

#include "plugins/media/packets/bits.hpp"

namespace penstock::media {

inline constexpr std::string_view kStartCode{"\0\0\1", 3};

/// Goes from one start code to the next. It looks for a unit's end only when asked to go on, so the
/// bulk of a picture is never searched.
class Units {
 public:
  explicit Units(std::string_view packet) : rest_(packet) {}

  bool next() {
    const std::size_t at = rest_.find(kStartCode);
    rest_.remove_prefix(at == std::string_view::npos ? rest_.size() : at + kStartCode.size());
    return !rest_.empty();
  }

  Bits bits() const { return Bits(rest_); }
  std::string_view start(std::size_t bytes) const { return rest_.substr(0, bytes); }
  std::string_view whole() const { return rest_.substr(0, rest_.find(kStartCode)); }

 private:
  std::string_view rest_;
};

}  // namespace penstock::media
