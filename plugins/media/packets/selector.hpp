#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>

#include "plugins/media/packets/coded_frame.hpp"
#include "plugins/media/packets/rate_limit.hpp"

namespace penstock::media {

/// What a packet's picture is worth.
enum class Claim : std::uint8_t {
  none,      ///< Nobody wants it. It is decoded only if a wanted one leans on it.
  given_up,  ///< It is wanted, but past the source's share, and nothing leans on it.
  extra,     ///< It is past the share, in the tail of its group: decoded if there is time to spare.
  owed,
};

/// Work in units of about one pixel, as it weighs on each kind of decoder.
struct Work {
  double hardware = 0;
  double software = 0;
};

Work work_of(const CodedFrame& frame);

/// Decides, as each packet of a stream arrives, whether `max_fps` and the source's share leave room
/// for its picture. It also measures how much decoding the stream asks for.
class Selector {
 public:
  explicit Selector(const RateLimit& limit) : limit_(limit) {}

  /// `share` is the part of the stream's work that the decoders can do, up to 1.
  Claim claim(const CodedFrame& frame, double share);

  /// For each second of the stream, were its share 1.
  Work demand() const;
  /// From the last keyframe but one to the last; 0 until there have been two.
  std::int64_t group_ns() const { return group_ns_; }
  /// From one frame to the next within that group.
  std::int64_t frame_ns() const { return group_ns_ / std::max(last_group_.frames, 1); }

 private:
  void follow_groups(const CodedFrame& frame);
  bool may_be_taken(const CodedFrame& frame);
  Claim within_share(const CodedFrame& frame, double share);
  void measure(const CodedFrame& frame, bool is_wanted);

  struct Group {
    int frames = 0;
    int disposable = 0;
  };

  const RateLimit& limit_;

  Group group_;
  Group last_group_;
  std::optional<std::int64_t> key_pts_ns_;
  std::int64_t group_ns_ = 0;
  bool has_bipredicted_ = false;
  std::map<std::int64_t, std::int64_t> first_pts_ns_;  ///< By period, for the last few.
  double credit_ = 0;                                  ///< In disposable frames.

  // Sums that fade over a few seconds of the stream.
  Work work_;
  double seconds_ = 0;
  Work unclaimed_;  ///< Of the frames since the last wanted one, which the next would need.
  std::optional<std::int64_t> latest_pts_ns_;
};

}  // namespace penstock::media
