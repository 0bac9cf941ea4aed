#pragma once

#include <vector>

#include "pipeline/api/data.hpp"

// What a detector would give for a 1080p picture: the `data` of one item after another. Each list
// may be played round and round.

namespace penstock::bench {

inline constexpr std::size_t kWalkers = 5;
inline constexpr std::size_t kCrowdBoxes = 1000;

/// A few objects that walk across the middle and back, and never meet.
std::vector<DataWriter> make_walkers();

/// Boxes that jitter about the middle, each of which overlaps all the others.
std::vector<DataWriter> make_crowd();

}  // namespace penstock::bench
