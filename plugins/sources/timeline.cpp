#include "plugins/sources/timeline.hpp"

#include <algorithm>

#include "pipeline/api/clock.hpp"

namespace penstock {
namespace {

/// For a stream that has neither timestamps nor a rate.
constexpr std::int64_t kAssumedDurationNs = kNsPerSecond / 25;
/// Live input whose timestamps get further ahead of the clock in one step has begun a new series.
constexpr std::int64_t kMaxLeapNs = 10 * kNsPerSecond;
/// A paced file that was held up for longer goes on from there, rather than catch up in a burst.
constexpr std::int64_t kMaxLagNs = kNsPerSecond;

}  // namespace

std::vector<Param> timeline_params() {
  std::vector<Param> params{
      Param::boolean("loop", "Plays a file again and again.").as(ParamRole::loop).preset(false),
      Param::boolean("realtime", "Plays a file at its own pace instead of as fast as possible.")
          .preset(false),
  };
  std::ranges::move(start_time_params(), std::back_inserter(params));
  params.push_back(
      Param::real("stall_timeout_s",
                  "Seconds without data after which live or network input counts as stalled.")
          .range(0.1, 86'400)
          .preset(10.0));
  return params;
}

Timeline::Timeline(const Setting& params)
    : start_time_(params), realtime_(params["realtime"].boolean()) {}

void Timeline::open() {
  start_time_.open();
  stamp_to_pts_ns_.reset();
  interrupted_ = last_.has_value();
}

void Timeline::take_recorded_time(std::optional<std::int64_t> unix_ns) {
  if (!live_) start_time_.take_recorded(unix_ns);
}

Timeline::Place Timeline::place(std::optional<std::int64_t> stamp_ns, std::int64_t duration_ns) {
  const std::int64_t now_ns = steady_ns();
  const Place last = last_.value_or(Place{.duration_ns = kAssumedDurationNs});
  Place place{.pts_ns = next_pts_ns(now_ns), .duration_ns = last.duration_ns};
  place.restarts = std::exchange(interrupted_, false);

  if (stamp_ns && stamp_to_pts_ns_) {
    const std::int64_t step_ns = *stamp_ns + *stamp_to_pts_ns_ - last.pts_ns;
    const bool leaps = live_ && refuses_leaps_ && step_ns > now_ns - last_arrival_ns_ + kMaxLeapNs;
    if (step_ns < -kMaxJitterNs || leaps) {
      place.restarts = true;
      stamp_to_pts_ns_.reset();
    } else {
      place.pts_ns = last.pts_ns + std::max(step_ns, std::int64_t{0});
      if (step_ns > 0) place.duration_ns = step_ns;
    }
  }
  if (stamp_ns && !stamp_to_pts_ns_) stamp_to_pts_ns_ = place.pts_ns - *stamp_ns;

  if (duration_ns > 0) place.duration_ns = duration_ns;
  if (!live_) place.time_ns = start_time_.unix_ns() + place.pts_ns;
  last_ = place;
  last_arrival_ns_ = now_ns;
  return place;
}

Timeline::Place Timeline::place_coded(std::optional<std::int64_t> stamp_ns,
                                      std::int64_t duration_ns, bool is_keyframe,
                                      bool is_known_to_follow) {
  constexpr std::int64_t kMaxReorderedFrames = 16;
  if (!stamp_ns || !stamp_to_pts_ns_ || !last_) return place(stamp_ns, duration_ns);
  const std::int64_t pts_ns = *stamp_ns + *stamp_to_pts_ns_;
  const std::int64_t reach_ns = is_keyframe ? 0 : kMaxReorderedFrames * last_->duration_ns;
  const bool is_too_early = last_->pts_ns - pts_ns > std::max(reach_ns, kMaxJitterNs);
  if (pts_ns >= last_->pts_ns || (is_too_early && (is_keyframe || !is_known_to_follow))) {
    return place(stamp_ns, duration_ns);
  }
  return {.pts_ns = pts_ns,
          .time_ns = live_ ? 0 : start_time_.unix_ns() + pts_ns,
          .duration_ns = duration_ns > 0 ? duration_ns : last_->duration_ns};
}

Timeline::Place Timeline::next_place() const {
  const std::int64_t pts_ns = next_pts_ns(steady_ns());
  return {.pts_ns = pts_ns, .time_ns = live_ ? 0 : start_time_.unix_ns() + pts_ns};
}

void Timeline::pace(std::int64_t pts_ns, const std::stop_token& stop) {
  if (!realtime_ || live_) return;
  const std::int64_t now_ns = steady_ns();
  if (!pts_to_steady_ns_ || now_ns - (pts_ns + *pts_to_steady_ns_) > kMaxLagNs) {
    pts_to_steady_ns_ = now_ns - pts_ns;
  }
  sleep_unless(stop, std::chrono::nanoseconds(pts_ns + *pts_to_steady_ns_ - now_ns));
}

std::int64_t Timeline::next_pts_ns(std::int64_t now_ns) const {
  if (!last_) return 0;
  if (!live_) return last_->pts_ns + last_->duration_ns;
  return last_->pts_ns + std::max(now_ns - last_arrival_ns_, interrupted_ ? last_->duration_ns : 0);
}

}  // namespace penstock
