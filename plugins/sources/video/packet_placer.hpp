#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "plugins/media/packets/inspector.hpp"
#include "plugins/media/packets/loss_finder.hpp"
#include "plugins/sources/timeline.hpp"

namespace penstock {

/// One access unit, as a reader has it.
struct ReadPacket {
  std::vector<std::byte> bytes;
  std::optional<std::int64_t> stamp_ns;
  std::optional<std::int64_t> decode_stamp_ns;
  std::int64_t duration_ns = 0;  ///< 0 if unknown.
  bool is_flagged_keyframe = false;
  bool follows_loss = false;
  bool may_follow_loss = false;  ///< It does if the stamps have a hole here.
  bool is_trimmed = false;       ///< The container says that it is decoded, and not shown.
  std::optional<std::int64_t> edit_start_ns;  ///< The stamp of the first that it then shows.
  Orientation orientation = Orientation::upright;
};

/// Gives each packet of one playback its place on the source's timeline, before anything is
/// decoded, and works out how many frames never came. It belongs to the reader's thread.
class PacketPlacer {
 public:
  struct Placed {
    media::CodedFrame frame;
    std::uint64_t missing = 0;
    std::int64_t missing_pts_ns = 0;  ///< Of the last of those.
  };

  explicit PacketPlacer(Timeline& timeline) : timeline_(timeline) {}

  /// At the start, and at each change. `caps` are those for `Packet`.
  void describe(const media::Coding& coding, std::string_view headers, std::string caps);

  /// Nothing before the first keyframe. Throws `SourceError` for a picture past the limit.
  std::optional<Placed> place(ReadPacket read, bool is_live);

 private:
  void set_times(const ReadPacket& read, media::CodedFrame& frame, Packet& packet);
  void take_place(const Timeline::Place& place, std::optional<std::int64_t> stamp_ns);
  void follow_order(media::CodedFrame& frame, std::int64_t pts_ns);
  void find_missing(Placed& placed, std::int64_t pts_ns);

  Timeline& timeline_;
  media::Inspector inspector_;
  std::shared_ptr<const std::string> caps_;
  int keyframes_ = 0;  ///< Counted up to 2.
  bool is_in_first_lead_ = true;

  std::uint32_t series_ = 0;
  bool has_stamps_ = false;
  std::optional<std::int64_t> shown_stamp_ns_;  ///< Of the last packet with a picture.
  std::optional<std::int64_t> last_decode_stamp_ns_;
  std::optional<std::int64_t> start_pts_ns_;
  Timeline::Place last_;
  std::optional<std::int64_t> last_stamp_ns_;  ///< That has given `last_`.
  std::optional<std::int64_t> latest_pts_ns_;
  std::int64_t due_ns_ = 0;

  bool may_reorder_ = false;
  std::size_t reorder_depth_ = 0;
  std::deque<std::int64_t> recent_pts_ns_;
  std::multiset<std::int64_t> unordered_pts_ns_;  ///< A later packet may be shown before these.
  std::optional<std::int64_t> ordered_pts_ns_;
  bool has_lost_ = false;
  std::size_t suspect_frames_ = 0;  ///< The hole of a loss may be this far ahead of those sorted.
  media::LossFinder loss_finder_;
};

}  // namespace penstock
