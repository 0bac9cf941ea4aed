#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace penstock::media {

/// What became of the frames between two that were decoded.
struct Losses {
  std::uint64_t missing = 0;      ///< They never reached us.
  std::uint64_t skipped = 0;      ///< The decoder was too far behind for them.
  std::uint64_t undecodable = 0;  ///< It made no picture of them.
};

/// What is known of the stream just before a frame.
struct Evidence {
  bool broke = false;
  std::uint64_t skipped = 0;
  std::uint64_t undecodable = 0;
  /// Packets that gave no picture, which is as it should be for a second field or a hidden frame.
  std::uint64_t barren = 0;
};

/// Tells lost frames from a variable rate. A pause in the timestamps is no loss by itself; it says
/// how many frames were lost once something else says that some were.
class LossFinder {
 public:
  /// For each frame. `step_ns` is the time since the last, or nothing if it does not continue that.
  Losses next(std::optional<std::int64_t> step_ns, const Evidence& evidence);

 private:
  /// Frames that would have fitted into the step, at the recent rate.
  std::uint64_t room_in(std::int64_t step_ns) const;

  std::array<std::int64_t, 5> steps_ns_{};
  std::size_t steps_ = 0;
  int suspect_frames_ = 0;
};

}  // namespace penstock::media
