#include "plugins/sources/video/packet_placer.hpp"

#include <algorithm>
#include <utility>

#include "pipeline/api/clock.hpp"

namespace penstock {
namespace {

/// As deep as H.264 and H.265 may reorder.
constexpr std::size_t kRecentPackets = 16;
constexpr std::int64_t kLongestBurstNs = 120 * kNsPerSecond;

}  // namespace

void PacketPlacer::describe(const media::Coding& coding, std::string_view headers,
                            std::string caps) {
  inspector_.describe(coding, headers);
  if (!caps_ || *caps_ != caps) caps_ = std::make_shared<const std::string>(std::move(caps));
}

std::optional<PacketPlacer::Placed> PacketPlacer::place(ReadPacket read, bool is_live) {
  const std::string_view bytes(reinterpret_cast<const char*>(read.bytes.data()), read.bytes.size());
  // Some writers give every frame the same stamp, which then says nothing.
  const std::optional<std::int64_t> given_ns = read.stamp_ns;
  if (given_ns && given_ns == shown_stamp_ns_) read.stamp_ns = read.decode_stamp_ns = std::nullopt;
  Placed placed{{inspector_.inspect(bytes, read.stamp_ns, read.is_flagged_keyframe)}};
  media::CodedFrame& frame = placed.frame;
  frame.coding = inspector_.coding();
  media::check_size(frame.coding.width, frame.coding.height);
  if (keyframes_ == 0 && !frame.is_keyframe()) return std::nullopt;
  if (frame.is_keyframe()) keyframes_ = std::min(keyframes_ + 1, 2);
  // The frames that lead the first keyframe lean on what came before the stream began.
  is_in_first_lead_ = is_in_first_lead_ && keyframes_ == 1 &&
                      (frame.is_keyframe() || frame.is_leading || !frame.is_shown);
  if (read.is_trimmed || (is_in_first_lead_ && frame.is_leading)) frame.is_shown = false;

  frame.is_live = is_live;
  frame.follows_loss = read.follows_loss;
  has_lost_ = has_lost_ || read.follows_loss || read.may_follow_loss;
  auto packet = std::make_shared<Packet>();
  set_times(read, frame, *packet);
  if (frame.is_shown) {
    shown_stamp_ns_ = given_ns;
    follow_order(frame, packet->pts_ns);
    if (read.stamp_ns) find_missing(placed, packet->pts_ns);
    frame.follows_loss = frame.follows_loss || (!is_live && placed.missing > 0);
  }
  frame.may_reorder = may_reorder_ || !is_live;
  frame.is_in_order = is_live && keyframes_ > 1 && !may_reorder_;
  packet->bytes = std::move(read.bytes);
  if (frame.is_keyframe()) {
    const auto headers = std::as_bytes(std::span(inspector_.lacking_headers()));
    packet->bytes.insert(packet->bytes.begin(), headers.begin(), headers.end());
  }
  packet->caps = caps_;
  packet->orientation = read.orientation;
  packet->is_keyframe = frame.is_keyframe();
  frame.packet = std::move(packet);
  return placed;
}

void PacketPlacer::set_times(const ReadPacket& read, media::CodedFrame& frame, Packet& packet) {
  frame.is_stamped = read.stamp_ns.has_value();
  if (frame.is_live) timeline_.set_live();
  // The first frame of an edit may not be the first that is decoded.
  if (read.is_trimmed && read.edit_start_ns && !latest_pts_ns_ && !last_stamp_ns_) {
    take_place(timeline_.place(read.edit_start_ns, read.duration_ns), read.edit_start_ns);
    start_pts_ns_ = last_.pts_ns;
  }
  frame.start_pts_ns = start_pts_ns_;
  // With a variable rate, a frame may be shown long before the one that was decoded ahead of it.
  const std::optional<std::int64_t> decoded_ns = read.decode_stamp_ns;
  const std::optional<std::int64_t> decoded_before_ns =
      std::exchange(last_decode_stamp_ns_, decoded_ns);
  const bool follows = !frame.is_live && decoded_ns && decoded_ns >= decoded_before_ns &&
                       read.stamp_ns >= decoded_ns;
  // One with no picture stands beside the last that had one, unless it is one that we hide.
  std::int64_t aside_ns = 0;
  if (frame.is_shown) {
    const auto stamp_ns = read.stamp_ns || has_stamps_ ? read.stamp_ns : read.decode_stamp_ns;
    has_stamps_ = has_stamps_ || frame.is_stamped;
    take_place(timeline_.place_coded(stamp_ns, read.duration_ns, frame.is_keyframe(), follows),
               stamp_ns);
  } else if ((read.is_trimmed || frame.is_leading) && read.stamp_ns && last_stamp_ns_) {
    aside_ns = *read.stamp_ns - *last_stamp_ns_;
  } else if (frame.is_leading && latest_pts_ns_) {
    aside_ns = -last_.duration_ns;
  } else if (!latest_pts_ns_ && !last_stamp_ns_) {
    last_ = timeline_.next_place();
  }
  packet.pts_ns = last_.pts_ns + aside_ns;
  packet.time_ns = frame.is_live ? wall_ns() : last_.time_ns + aside_ns;
  if (read.stamp_ns && read.decode_stamp_ns) {
    packet.dts_ns = packet.pts_ns - (*read.stamp_ns - *read.decode_stamp_ns);
  }
  frame.series = series_;
  frame.duration_ns = last_.duration_ns;

  // The frames of a burst are due a little faster than they play, so its lead wears off.
  const std::int64_t before_ns = latest_pts_ns_.value_or(packet.pts_ns);
  if (frame.is_shown) latest_pts_ns_ = std::max(before_ns, packet.pts_ns);
  const std::int64_t step_ns = std::max<std::int64_t>(packet.pts_ns - before_ns, 0);
  frame.read_ns = steady_ns();
  due_ns_ = std::clamp(due_ns_ + step_ns / 10 * 9, frame.read_ns, frame.read_ns + kLongestBurstNs);
  frame.due_ns = due_ns_;
}

void PacketPlacer::take_place(const Timeline::Place& place, std::optional<std::int64_t> stamp_ns) {
  last_ = place;
  last_stamp_ns_ = stamp_ns;
  if (!place.restarts) return;
  ++series_;
  caps_ = std::make_shared<const std::string>(*caps_);
  recent_pts_ns_.clear();
  unordered_pts_ns_.clear();
  ordered_pts_ns_.reset();
  has_lost_ = false;
}

void PacketPlacer::follow_order(media::CodedFrame& frame, std::int64_t pts_ns) {
  const auto is_later = [pts_ns](std::int64_t other_ns) { return other_ns > pts_ns; };
  reorder_depth_ =
      std::max<std::size_t>(reorder_depth_, std::ranges::count_if(recent_pts_ns_, is_later));
  recent_pts_ns_.push_back(pts_ns);
  if (recent_pts_ns_.size() > kRecentPackets) recent_pts_ns_.pop_front();
  // Of H.265's B-frames only the stamps tell.
  may_reorder_ = may_reorder_ || reorder_depth_ > 0 || frame.is_bipredicted ||
                 (frame.coding.codec == media::Codec::h265 && !frame.is_stamped);
}

/// The stamps are sorted first, since frames that are merely out of order leave holes too.
void PacketPlacer::find_missing(Placed& placed, std::int64_t pts_ns) {
  unordered_pts_ns_.insert(pts_ns);
  if (unordered_pts_ns_.size() <= reorder_depth_) return;
  const std::int64_t next_ns = unordered_pts_ns_.extract(unordered_pts_ns_.begin()).value();
  const std::optional<std::int64_t> last_ns = ordered_pts_ns_;
  ordered_pts_ns_ = std::max(next_ns, last_ns.value_or(next_ns));
  std::optional<std::int64_t> step_ns;
  if (last_ns) step_ns = next_ns - *last_ns;
  const bool broke = std::exchange(has_lost_, false);
  if (broke) suspect_frames_ = (placed.frame.is_live ? 1 : 4) * reorder_depth_ + 1;
  placed.missing = loss_finder_.next(step_ns, {.broke = suspect_frames_ > 0}).missing;
  if (suspect_frames_ > 0) --suspect_frames_;
  placed.missing_pts_ns = next_ns - step_ns.value_or(0) / std::int64_t(placed.missing + 1);
}

}  // namespace penstock
