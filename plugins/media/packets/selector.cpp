#include "plugins/media/packets/selector.hpp"

#include <algorithm>
#include <cmath>

namespace penstock::media {
namespace {

constexpr std::size_t kKeptPeriods = 32;
constexpr double kMemoryS = 8;

}  // namespace

// The weights fit NVDEC's and libavcodec's rates on H.264 of 640×360 and 1080p, and on H.265. They
// only compare streams: each engine measures how much of this work it does in a second.
Work work_of(const CodedFrame& frame) {
  const double pixels = 1.0 * frame.coding.width * frame.coding.height;
  const auto bytes = static_cast<double>(frame.packet->bytes.size());
  const Codec codec = frame.coding.codec;
  const bool is_modern = codec == Codec::h265 || codec == Codec::vp9 || codec == Codec::av1;
  return {.hardware = (is_modern ? 0.55 : 1.0) * pixels + 8 * bytes + 120'000,
          .software = (is_modern ? 1.5 : 1.0) * pixels + 90 * bytes + 20'000};
}

Claim Selector::claim(const CodedFrame& frame, double share) {
  follow_groups(frame);
  const bool is_wanted = frame.is_shown && may_be_taken(frame);
  measure(frame, is_wanted);
  return is_wanted ? within_share(frame, share) : Claim::none;
}

void Selector::follow_groups(const CodedFrame& frame) {
  has_bipredicted_ = has_bipredicted_ || frame.is_bipredicted;
  if (frame.is_keyframe()) {
    if (key_pts_ns_) group_ns_ = frame.packet->pts_ns - *key_pts_ns_;
    key_pts_ns_ = frame.packet->pts_ns;
    last_group_ = std::exchange(group_, {});
  }
  ++group_.frames;
  if (frame.is_disposable) ++group_.disposable;
}

/// A later packet may turn out to be shown earlier in the same period, so `RateLimit::take` has the
/// last word, once the picture is due.
bool Selector::may_be_taken(const CodedFrame& frame) {
  const bool may_move = has_bipredicted_ || frame.coding.codec == Codec::h265;
  if (!limit_.is_set() || (!frame.is_stamped && may_move)) return true;
  const std::int64_t pts_ns = frame.packet->pts_ns;
  // Where each period has a keyframe, nothing else of a camera need be decoded.
  const bool awaits_keyframe = frame.is_live && group_ns_ > 0 && !frame.is_keyframe() &&
                               group_ns_ <= limit_.period_ns() + frame.duration_ns / 2 &&
                               pts_ns - *key_pts_ns_ <= group_ns_ + frame.duration_ns;
  if (awaits_keyframe) return false;

  const auto [first, is_new] =
      first_pts_ns_.try_emplace(limit_.period_of(pts_ns, frame.duration_ns), pts_ns);
  const bool is_first = is_new || pts_ns < first->second;
  first->second = std::min(first->second, pts_ns);
  if (first_pts_ns_.size() > kKeptPeriods) first_pts_ns_.erase(first_pts_ns_.begin());
  return is_first;
}

/// Frames that nothing leans on go first, evenly. Only if that is not enough do the tails go.
Claim Selector::within_share(const CodedFrame& frame, double share) {
  if (share >= 1 || last_group_.frames == 0) return Claim::owed;
  const bool stands_alone = last_group_.frames == 1 && frame.is_keyframe();
  const double needed = stands_alone ? 0 : 1 - 1.0 * last_group_.disposable / last_group_.frames;
  if (frame.is_disposable || stands_alone) {
    credit_ += needed < share ? (share - needed) / (1 - needed) : 0;
    if (credit_ < 1) return Claim::given_up;
    --credit_;
    return Claim::owed;
  }
  const bool is_in_head = (group_.frames - 1) * needed < share * last_group_.frames;
  return is_in_head || frame.is_leading ? Claim::owed : Claim::extra;
}

void Selector::measure(const CodedFrame& frame, bool is_wanted) {
  const std::int64_t pts_ns = frame.packet->pts_ns;
  const std::int64_t step_ns = latest_pts_ns_ ? pts_ns - *latest_pts_ns_ : frame.duration_ns;
  latest_pts_ns_ = std::max(latest_pts_ns_.value_or(pts_ns), pts_ns);
  const double step_s = std::clamp(to_seconds(step_ns), 0.0, kMemoryS);
  const double kept = std::exp(-step_s / kMemoryS);
  seconds_ = seconds_ * kept + step_s;
  work_ = {work_.hardware * kept, work_.software * kept};

  if (frame.is_keyframe()) unclaimed_ = {};
  if (!is_wanted && frame.is_disposable) return;
  const Work own = work_of(frame);
  unclaimed_ = {unclaimed_.hardware + own.hardware, unclaimed_.software + own.software};
  if (!is_wanted) return;
  work_ = {work_.hardware + unclaimed_.hardware, work_.software + unclaimed_.software};
  unclaimed_ = {};
}

Work Selector::demand() const {
  // A stream begins with a keyframe, which alone would make it look several times as heavy.
  constexpr double kLeastS = 0.2;
  const double seconds = std::max(seconds_, kLeastS);
  return {work_.hardware / seconds, work_.software / seconds};
}

}  // namespace penstock::media
