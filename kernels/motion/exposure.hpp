#pragma once

#include "kernels/motion/background.hpp"

// Measures how exposure has changed since the background was learnt. Probes vote on the shift of
// each band of levels, which follows any curve: gain, offset, gamma or clipping. An object can
// outvote a band that few pixels are in, so no band may shift far more than most of the picture.

namespace penstock::kernels::motion {

/// The weight of a vote from a cell that showed the background last time. Others weigh 1.
inline constexpr int kClearVote = 16;
/// A band with fewer votes than this is not known.
inline constexpr int kQuorum = 12 * kClearVote;
/// A vote is a grey level less the background's place in its band.
inline constexpr int kChoices = 256 + kBandLevels - 1;

using Votes = std::array<std::array<int, kChoices>, kBands>;

/// The votes of one band: their sum, their median and the range of their middle three quarters.
struct Poll {
  int weight;
  int least;
  int usual;
  int most;
};

using Polls = std::array<Poll, kBands>;

PENSTOCK_TWIN void vote(const Cell& cell, const Greys& greys, std::uint32_t watched, Votes& votes) {
  PENSTOCK_UNROLL
  for (int pixel = 0; pixel < kCellPixels; ++pixel) {
    if (((watched & kSentinels) >> pixel & 1) == 0) continue;
    const int level = cell.level(pixel);
    atomic_add(votes[level / kBandLevels][greys[pixel] - level % kBandLevels + kBandLevels - 1],
               cell.is_covered != 0 ? 1 : int{kClearVote});
  }
}

PENSTOCK_TWIN Poll count_votes(const Votes& votes, int band) {
  const int lowest = 1 - kBandLevels - band * kBandLevels;
  Poll poll{0, lowest, lowest, lowest};
  for (int choice = 0; choice < kChoices; ++choice) poll.weight += votes[band][choice];
  int eighths = 0;
  for (int choice = 0; choice < kChoices; ++choice) {
    eighths += 8 * votes[band][choice];
    poll.least += eighths < poll.weight ? 1 : 0;
    poll.usual += eighths < 4 * poll.weight ? 1 : 0;
    poll.most += eighths < 7 * poll.weight ? 1 : 0;
  }
  return poll;
}

/// What holds for most of the picture.
struct Exposure {
  int band;      ///< The median one.
  int distance;  ///< The median size of a shift.
};

/// Called for every band, in any order or at once, on zeros. A median is the largest value that
/// most of the picture reaches.
PENSTOCK_TWIN void raise_medians(const Polls& polls, int band, Exposure& exposure) {
  const int distance = std::abs(polls[band].usual);
  Exposure majority{};
  PENSTOCK_ROLLED
  for (int other = 0; other < kBands; ++other) {
    // Black and white count for less, as they may be clipped and stay put when exposure changes.
    const int weight = polls[other].weight * (other == 0 || other == kBands - 1 ? 1 : 4);
    majority.band += other >= band ? weight : -weight;
    majority.distance += std::abs(polls[other].usual) >= distance ? weight : -weight;
  }
  if (polls[band].weight == 0) return;
  if (majority.band > 0) atomic_max(exposure.band, band);
  if (majority.distance > 0) atomic_max(exposure.distance, distance);
}

/// The furthest that a band may shift. Gain moves levels by their distance from black, and gamma by
/// that from white at most.
PENSTOCK_TWIN int reach_of(const Exposure& exposure, int band) {
  const int twice = 2 * exposure.distance;
  const int by_gain = twice * (2 * band + 1) / (2 * exposure.band + 1);
  const int by_gamma = twice * (2 * (kBands - band) - 1) / (2 * (kBands - exposure.band) - 1);
  return std::min(255, std::max(by_gain, by_gamma));
}

/// The band of the background that has most likely been shifted into `band`.
PENSTOCK_TWIN int origin_of(const Polls& polls, int band) {
  int origin = band;
  int best = 0;
  PENSTOCK_ROLLED
  for (int other = 0; other < kBands; ++other) {
    const int miss = kBandLevels + std::abs((other - band) * kBandLevels + polls[other].usual);
    const int likelihood = polls[other].weight * 1024 / (miss * miss);
    if (likelihood > best) origin = other;
    best = std::max(best, likelihood);
  }
  return origin;
}

PENSTOCK_TWIN Shift shift_of(const Polls& polls, const Exposure& exposure, int band) {
  const auto within = [](int shift, int limit) {
    return static_cast<std::int16_t>(std::clamp(shift, -limit, limit));
  };
  const int reach = reach_of(exposure, band);
  Poll poll = polls[band];
  if (poll.weight < kQuorum) {
    const int usual = polls[exposure.band].usual;
    poll = {.least = usual > 0 ? 0 : -reach, .usual = usual, .most = usual < 0 ? 0 : reach};
  }
  const int origin = origin_of(polls, band);
  return {within(poll.least, reach), within(poll.usual, reach), within(poll.most, reach),
          within(-polls[origin].usual, reach_of(exposure, origin))};
}

}  // namespace penstock::kernels::motion
