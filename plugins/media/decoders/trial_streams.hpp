#pragma once

#include <array>
#include <vector>

#include "plugins/media/decoders/decoder.hpp"

namespace penstock::media {

struct TrialSize {
  constexpr std::uint64_t pixels() const { return std::uint64_t{width} * height; }
  auto operator<=>(const TrialSize&) const = default;

  std::uint32_t width = 0;
  std::uint32_t height = 0;
};

/// The larger the pictures, the fewer the driver keeps apart. So a trial speaks for no larger size
/// than its own, and streams above the last of these get no seats.
inline constexpr std::array kTrialSizes{TrialSize{704, 576}, TrialSize{1920, 1088}};
/// The part at the top left in which a pattern scrolls. The rest is grey.
inline constexpr TrialSize kTrialPattern{96, 64};

/// Six frames of H.264 or H.265 in one of `kTrialSizes`, each of which leans on the one before.
std::vector<CodedFrame> trial_frames(Codec codec, TrialSize size);

}  // namespace penstock::media
