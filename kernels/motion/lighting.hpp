#pragma once

#include "kernels/motion/background.hpp"

// Notices a switch of the lighting, such as to or from infrared, which no curve of exposure follows
// and which leaves the background of no use. An object hides some cells and leaves the others as
// they were. New light changes those others too, by degrees, and leaves their pattern in place.

namespace penstock::kernels::motion {

/// How long a switch may go on after it was seen.
inline constexpr std::uint32_t kSettlingMs = 1000;
/// Shares of fewer probes than this are chance.
inline constexpr int kLeastProbes = 64;

/// Counts of probes in one picture.
struct Survey {
  int probes;
  int hidden;   ///< Those that may show an object.
  int changed;  ///< Of the others, those whose light has just changed.
  // Of those, the relit ones: exposure does not explain their change.
  int brighter;
  int darker;
  // The relit ones that changed with the background's slope along an axis, less those against it.
  int with_x;
  int with_y;
  // Where exposure does not explain a change, what became of the background's pattern.
  int kept;
  int lost;
};

/// A cell's picture beside its background. All are sums over its pixels.
struct Likeness {
  int unexplained;  ///< The picture less the shifted background.
  int slope_x;      ///< Of the background: 80 for a level a pixel.
  int slope_y;
  // Two variances and their covariance, times the square of `kCellPixels`.
  int of_background;
  int of_picture;
  int of_both;

  /// Whether the two correlate by more than a half.
  PENSTOCK_TWIN bool is_alike() const {
    return of_both > 0 &&
           std::int64_t{4} * of_both * of_both > std::int64_t{of_background} * of_picture;
  }
};

PENSTOCK_TWIN Likeness likeness_of(const Cell& cell, const Greys& greys, const Shift* shifts) {
  Greys levels{};
  PENSTOCK_UNROLL
  for (int i = 0; i < kCellPixels; ++i) {
    levels.rows[i / kCellSide] |= static_cast<std::uint32_t>(cell.level(i)) << i % kCellSide * 8;
  }
  Likeness likeness{};
  PENSTOCK_ROLLED
  for (int x = 0; x < kCellSide; ++x) {
    PENSTOCK_UNROLL
    for (int y = 0; y < kCellSide; ++y) {
      const auto level = static_cast<int>(levels.rows[y] >> x * 8 & 255);
      const auto grey = static_cast<int>(greys.rows[y] >> x * 8 & 255);
      likeness.unexplained += grey - std::clamp(level + shifts[level / kBandLevels].usual, 0, 255);
      likeness.slope_x += level * (2 * x - (kCellSide - 1));
      likeness.slope_y += level * (2 * y - (kCellSide - 1));
      likeness.of_background += level * level;
      likeness.of_picture += grey * grey;
      likeness.of_both += level * grey;
    }
  }
  likeness.of_background = kCellPixels * likeness.of_background - levels.sum() * levels.sum();
  likeness.of_picture = kCellPixels * likeness.of_picture - greys.sum() * greys.sum();
  likeness.of_both = kCellPixels * likeness.of_both - levels.sum() * greys.sum();
  return likeness;
}

/// Called for every probe, in any order or at once, on zeros.
PENSTOCK_TWIN void inspect(const Cell& cell, const Greys& greys, std::uint32_t watched,
                           const Shift* shifts, int threshold, Survey& survey) {
  if (watched != (1U << kCellPixels) - 1) return;
  atomic_add(survey.probes, 1);
  if (cell.is_covered != 0) {
    atomic_add(survey.hidden, 1);
    return;
  }
  // The threshold is above a pixel's noise, and that of a sum grows with the root of its terms.
  const int noise = kCellSide * threshold;
  if (std::abs(greys.sum() - cell.recent_light / 16) <= noise) return;
  const Likeness likeness = likeness_of(cell, greys, shifts);
  if (std::abs(likeness.unexplained) <= noise) {
    atomic_add(survey.changed, 1);
    return;
  }

  // A pattern spans the threshold: half of it to either side of its mean.
  const int plain = kCellPixels * kCellPixels / 4 * threshold * threshold;
  const bool has_pattern = std::max(likeness.of_background, likeness.of_picture) > plain;
  const bool is_kept = has_pattern && likeness.is_alike();
  if (is_kept) {
    atomic_add(survey.kept, 1);
  } else if (has_pattern || std::abs(likeness.unexplained) > kCellPixels * threshold) {
    if (likeness.of_background > plain) atomic_add(survey.lost, 1);
    atomic_add(survey.hidden, 1);
    return;
  }
  const bool is_brighter = likeness.unexplained > 0;
  atomic_add(survey.changed, 1);
  atomic_add(is_brighter ? survey.brighter : survey.darker, 1);
  const auto compare = [&](int slope, int& with) {
    if (std::abs(slope) > noise) atomic_add(with, (slope > 0) == is_brighter ? 1 : -1);
  };
  compare(likeness.slope_x, survey.with_x);
  compare(likeness.slope_y, survey.with_y);
}

/// Whether something other than light accounts for the probes that seem relit.
PENSTOCK_TWIN bool has_other_cause(const Survey& survey) {
  // Light keeps most patterns. Objects and a fast pan keep few.
  const bool is_replaced = 2 * survey.lost - survey.kept > survey.probes / 8;
  // A slow pan or a shake brightens the slopes that face one way, and darkens the others.
  const bool is_moved =
      std::abs(survey.with_x) + std::abs(survey.with_y) > (survey.brighter + survey.darker) / 3;
  // A large object can pull the measure of exposure its way, which puts all else to one side of it.
  const bool is_outvoted = std::min(survey.brighter, survey.darker) < survey.hidden / 8;
  return is_replaced || is_moved || is_outvoted;
}

/// Whether this picture becomes the background. Called once for each, in their order.
PENSTOCK_TWIN bool starts_afresh(const Survey& survey, const MotionEntry& entry,
                                 Lighting& lighting) {
  if (entry.reset || entry.now_ms - lighting.switched_ms >= kSettlingMs) lighting = {};
  if (entry.reset) return true;
  if (survey.probes < kLeastProbes || has_other_cause(survey)) return false;
  const int relit = survey.brighter + survey.darker;
  // A lamp or a shadow leaves most of the picture as it was, and changes the rest one way only.
  const bool is_everywhere = 2 * survey.changed > survey.probes - survey.hidden;
  const bool is_both_ways = std::min(survey.brighter, survey.darker) > survey.probes / 8;
  if (relit > survey.probes / 5 && (is_everywhere || is_both_ways)) {
    lighting = {.switched_ms = entry.now_ms, .is_settling = 1};
    return true;
  }
  // The rest of a switch that takes several frames may be too faint to count as one.
  return lighting.is_settling != 0 && relit > survey.probes / 8;
}

}  // namespace penstock::kernels::motion
