#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>

namespace penstock::gst {

/// How long an input has been silent, and how long it has sent data that gave nothing. Any thread
/// may use it.
class Progress {
 public:
  /// A steady clock that stands still while the consumer has a buffer. Time that the consumer takes
  /// is the fault of neither the input nor the decoder.
  std::int64_t own_time_ns() const;

  /// The input is opened.
  void start();
  /// Data of any track has left the source. Once the decoder has had a packet, only those count as
  /// signs of life: sound may go on while the picture has stopped.
  void note_data();
  void note_packet();
  /// A hardware decoder is being opened, which may hold the input up. The driver does that for one
  /// source at a time, so until the first frame, a minute of silence is not held against it.
  void excuse_opening();
  /// The input comes in segments, all of one at once. The wait for the next is no silence for as
  /// long as what has come would take to play, and half as long again for a playlist's update.
  void expect_segments();
  /// For each buffer that is consumed and has a timestamp.
  void note_stamp(std::int64_t stamp_ns);
  void begin_consuming();
  void end_consuming();

  bool has_data() const { return has_data_; }
  bool has_consumed() const { return has_consumed_; }
  /// Since the last sign of life, or since the start.
  double silent_s() const;
  /// From the first sign of life after the last buffer was consumed, to the latest.
  double fruitless_s() const;

 private:
  // These need `mutex_`.
  std::int64_t now_ns() const;
  void note_life();

  std::atomic<bool> has_data_ = false;
  std::atomic<bool> has_consumed_ = false;
  std::atomic<bool> has_segments_ = false;

  mutable std::mutex mutex_;
  std::optional<std::int64_t> consuming_since_ns_;
  std::int64_t consumed_ns_ = 0;
  bool is_decoding_ = false;
  std::int64_t last_life_ns_ = 0;
  std::int64_t excused_until_ns_ = 0;
  std::optional<std::int64_t> fruitless_since_ns_;
  std::optional<std::int64_t> last_stamp_ns_;
  std::int64_t played_out_ns_ = 0;  ///< When a player would run out of the segments so far.
};

}  // namespace penstock::gst
