#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>

#include "plugins/sources/video/ring_pacer.hpp"
#include "plugins/sources/video/video_state.hpp"

namespace penstock {

/// Takes a stream's pictures and losses to the ring, on the source's own thread. That thread may
/// wait for the ring, for a stage's set-up or for a file's pace, and no decoder's thread ever does.
class RingFeeder {
 public:
  /// Both outlive it.
  RingFeeder(Ingest& ingest, VideoState& state) : ingest_(ingest), state_(state) {}

  /// False once the ring is closed, or `stop` is requested while a file is paced.
  bool feed(media::Outcome outcome, bool is_live, const std::stop_token& stop);

  bool has_fed() const { return has_fed_; }
  bool has_fed_damage() const { return has_fed_damage_; }
  std::uint64_t lost_frames() const { return lost_frames_; }
  /// For how long every packet has failed to decode, if the last one did.
  double barren_s() const { return barren_s_; }

 private:
  Ingest& ingest_;
  VideoState& state_;
  RingPacer pacer_;
  std::uint32_t series_ = 0;
  bool has_fed_ = false;
  bool has_fed_damage_ = false;
  std::uint64_t lost_frames_ = 0;
  std::optional<std::int64_t> barren_since_ns_;
  double barren_s_ = 0;
};

}  // namespace penstock
