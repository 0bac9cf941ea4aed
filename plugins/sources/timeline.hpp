#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <vector>

#include "pipeline/api/param.hpp"
#include "plugins/sources/start_time.hpp"

namespace penstock {

/// `loop`, `realtime` and the keys of the start time, which files take, and `stall_timeout_s`,
/// which live input takes.
std::vector<Param> timeline_params();

/// Turns a stream's timestamps, which may be missing, start anywhere and jump back, into `pts` and
/// `time`. It lasts as long as its source, across loops and reconnects. One thread at a time may
/// place, and for a file one may pace.
class Timeline {
 public:
  struct Place {
    std::int64_t pts_ns = 0;
    std::int64_t time_ns = 0;      ///< As `Item::time_ns`.
    std::int64_t duration_ns = 0;  ///< As given, or else estimated.
    bool restarts = false;         ///< The item does not continue the one before it.
  };

  /// A step back of up to this much is jitter, and `pts` waits for it. A longer one is a new
  /// series.
  static constexpr std::int64_t kMaxJitterNs = 500'000'000;

  /// Throws `SettingError`.
  explicit Timeline(const Setting& params);

  /// Before each pass over a file and each connection: the timestamps to come are a new series.
  /// Throws `SourceError` if the file does not tell its time in the way of `start_time_from`.
  void open();
  /// A reader calls it before the first item of a pass, with the time at which the file's metadata
  /// says that it begins. With `start_time_from = "metadata"` it throws `SourceError` if there is
  /// none, and so does placing an item without having called it. Otherwise it does nothing.
  void take_recorded_time(std::optional<std::int64_t> unix_ns);
  /// From now on `time` is that of arrival, `pts` counts the outages, and nothing is paced.
  void set_live() { live_ = true; }
  /// For timestamps that come from a camera's clock, which may be set forward. Those that count
  /// samples cannot be.
  void refuse_leaps() { refuses_leaps_ = true; }

  /// `duration_ns` is 0 if unknown.
  Place place(std::optional<std::int64_t> stamp_ns, std::int64_t duration_ns);

  /// The same for compressed frames, which come in the order of decoding. One may be shown before
  /// those that came ahead of it, so here `pts` may step back by some frames, or by any time
  /// for one that `is_known_to_follow` the last in decoding.
  Place place_coded(std::optional<std::int64_t> stamp_ns, std::int64_t duration_ns,
                    bool is_keyframe, bool is_known_to_follow = false);

  /// Where the next item would go if it had no stamp. It takes no place.
  Place next_place() const;

  bool is_realtime() const { return realtime_; }
  /// With `realtime`, sleeps until `pts_ns` is due or `stop` is requested.
  void pace(std::int64_t pts_ns, const std::stop_token& stop);

 private:
  /// Where an item goes that has nothing to say about it.
  std::int64_t next_pts_ns(std::int64_t now_ns) const;

  StartTime start_time_;
  bool realtime_;
  bool live_ = false;
  bool refuses_leaps_ = false;
  bool interrupted_ = false;
  std::optional<std::int64_t> stamp_to_pts_ns_;
  std::optional<std::int64_t> pts_to_steady_ns_;
  std::optional<Place> last_;
  std::int64_t last_arrival_ns_ = 0;
};

}  // namespace penstock
