#include "plugins/media/packets/loss_finder.hpp"

#include <algorithm>
#include <functional>

namespace penstock::media {
namespace {

/// Frames are shown in another order than they are sent, so the hole may come a little later.
constexpr int kSuspectFrames = 4;

}  // namespace

Losses LossFinder::next(std::optional<std::int64_t> step_ns, const Evidence& evidence) {
  suspect_frames_ = evidence.broke ? kSuspectFrames : std::max(suspect_frames_ - 1, 0);
  Losses losses{.skipped = evidence.skipped, .undecodable = evidence.undecodable};
  if (!step_ns || *step_ns <= 0) return losses;

  std::uint64_t room = room_in(*step_ns);
  room -= std::min(room, losses.skipped + losses.undecodable);
  losses.undecodable += std::min(room, evidence.barren);
  if (suspect_frames_ > 0) losses.missing = room - std::min(room, evidence.barren);
  if (losses.missing + losses.skipped + losses.undecodable == 0) {
    steps_ns_.at(steps_++ % steps_ns_.size()) = *step_ns;
  }
  return losses;
}

std::uint64_t LossFinder::room_in(std::int64_t step_ns) const {
  const std::size_t known = std::min(steps_, steps_ns_.size());
  if (known == 0) return 0;
  auto sorted = steps_ns_;
  std::ranges::sort(sorted, std::greater());
  const std::int64_t usual_ns = sorted.at((known - 1) / 2);
  return std::max<std::int64_t>((step_ns + usual_ns / 2) / usual_ns - 1, 0);
}

}  // namespace penstock::media
