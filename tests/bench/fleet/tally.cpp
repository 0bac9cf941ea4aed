#include "tests/bench/fleet/tally.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace penstock::bench {
namespace {

/// How much earlier than its frame was due a record's `time` may seem to be. It is by the wall
/// clock, which may be adjusted.
constexpr std::int64_t kClockSlackNs = kNsPerSecond / 4;

std::int64_t modulo(std::int64_t number, std::int64_t period) {
  return (number % period + period) % period;
}

/// By `pts`, from the stretch's first record.
std::int64_t frames_into(const Clip& clip, const std::vector<FrameRecord>& stretch,
                         const FrameRecord& record) {
  return std::llround((record.pts_s - stretch.front().pts_s) * clip.fps);
}

/// The camera's number for the stretch's first frame. The boxes tell its place in the clip, and the
/// times of arrival tell which loop it was. So nothing is assumed about where the service began.
std::int64_t first_frame(const Clip& clip, const RtspCameras& cameras, std::size_t camera,
                         const std::vector<FrameRecord>& stretch) {
  const std::int64_t loop = std::ssize(clip.frames);
  std::vector<int> votes(loop);
  std::int64_t latest = std::numeric_limits<std::int64_t>::max();
  for (const FrameRecord& record : stretch) {
    const std::int64_t step = frames_into(clip, stretch, record);
    const std::int64_t arrived_ns = std::min(record.arrived_ns, record.written_ns);
    latest = std::min(latest, cameras.frame_from(camera, arrived_ns + kClockSlackNs) - 1 - step);
    for (const RelativeBox& box : record.boxes) {
      if (const auto shown = frame_showing(clip, box)) ++votes[modulo(*shown - step, loop)];
    }
  }
  const auto winner = std::ranges::max_element(votes);
  // With no box that tells, there is only that `pts` began at a keyframe.
  const std::int64_t since_keyframe = std::llround(stretch.front().pts_s * clip.fps);
  if (*winner == 0) return latest - modulo(latest - since_keyframe, clip.group_frames);
  return latest - modulo(latest - (winner - votes.begin()), loop);
}

}  // namespace

FrameTally& FrameTally::operator+=(const FrameTally& other) {
  sent += other.sent;
  latencies_ms.insert(latencies_ms.end(), other.latencies_ms.begin(), other.latencies_ms.end());
  boxes_owed += other.boxes_owed;
  boxes_found += other.boxes_found;
  written += other.written;
  lost_before += other.lost_before;
  out_of_order += other.out_of_order;
  crossings += other.crossings;
  return *this;
}

FrameTally tally(const Clip& clip, const RtspCameras& cameras, std::size_t camera,
                 const SourceRecords& records, const Window& window) {
  const std::int64_t from = cameras.frame_from(camera, window.from_ns);
  const std::int64_t until = cameras.frame_from(camera, window.until_ns);
  const std::int64_t first_sent = cameras.first_sent(camera).value_or(from);
  const std::int64_t first_keyframe = first_sent + modulo(-first_sent, clip.group_frames);
  FrameTally result{
      .sent = static_cast<double>(until - from),
      .lost_before = static_cast<double>(std::max<std::int64_t>(from - first_keyframe, 0)),
      .crossings = static_cast<double>(records.crossings)};

  std::int64_t previous = std::numeric_limits<std::int64_t>::min();
  std::int64_t in_a_row = 0;
  for (const std::vector<FrameRecord>& stretch : records.stretches) {
    const std::int64_t first = first_frame(clip, cameras, camera, stretch);
    for (const FrameRecord& record : stretch) {
      const std::int64_t frame = first + frames_into(clip, stretch, record);
      if (frame <= previous) {
        ++result.out_of_order;
        continue;
      }
      in_a_row = frame == previous + 1 ? in_a_row + 1 : 1;
      previous = frame;
      if (record.written_ns >= window.from_ns && record.written_ns < window.until_ns)
        ++result.written;
      if (frame >= first_keyframe && frame < from) --result.lost_before;
      if (frame < from || frame >= until) continue;
      result.latencies_ms.push_back(1000 *
                                    to_seconds(record.written_ns - cameras.due_ns(camera, frame)));
      if (!must_show_block(clip, frame, in_a_row)) continue;
      ++result.boxes_owed;
      const auto is_right = [&](const RelativeBox& box) { return is_on_block(clip, frame, box); };
      if (std::ranges::any_of(record.boxes, is_right)) ++result.boxes_found;
    }
  }
  return result;
}

}  // namespace penstock::bench
