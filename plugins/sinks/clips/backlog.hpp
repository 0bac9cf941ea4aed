#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "pipeline/api/record.hpp"
#include "plugins/sinks/clips/kept_block.hpp"

namespace penstock {

/// What a muxer must know of a stream's timing.
struct Cadence {
  /// The most packets that have come ahead of one which is shown before them.
  std::size_t reorder_depth = 0;
  std::int64_t step_ns = 40'000'000;  ///< From one frame to the next, lately.
};

/// A camera's latest packets, or a sensor's latest blocks, each of which is like a keyframe. The
/// source's thread adds them, and the sink's thread does the rest. Each `time` is by the
/// `ClipClock`.
class Backlog {
 public:
  struct Entry {
    // It has one of these two.
    std::shared_ptr<const Packet> packet;
    std::shared_ptr<const KeptBlock> block;
    std::int64_t pts_ns = 0;
    std::int64_t time_ns = 0;
    bool is_keyframe = false;
    std::uint64_t index = 0;
    std::int64_t arrival_ns = 0;  ///< By `steady_ns`.
    bool begins_run = false;      ///< It cannot go in one file with the packet before it.
  };

  struct State {
    bool is_of(const SourceInfo& other) const {
      return source && source->info().instance == other.instance;
    }

    std::shared_ptr<SourceHandle> source;  ///< Of the last packet; null if there has been none.
    std::int64_t arrival_ns = 0;           ///< Likewise.
    std::int64_t latest_time_ns = 0;       ///< Of this run.
    std::size_t bytes = 0;
    Cadence cadence;
    bool has_samples = false;
    std::int64_t block_ns = 0;  ///< Of samples: the longest block of this run.
    bool has_ended = false;
  };

  /// Past `max_bytes` the oldest packets go, needed or not.
  explicit Backlog(std::size_t max_bytes) : max_bytes_(max_bytes) {}

  void add(const SourceInfo& source, const std::shared_ptr<const Packet>& packet,
           std::int64_t time_ns);
  void add(const SourceInfo& source, const SampleBlock& block, std::int64_t time_ns);
  /// Does nothing if another source of that name has taken over.
  void end(const SourceInfo& source);
  State state() const;
  /// Whether so much has come since `note_tended` that what is still needed could soon be dropped.
  bool is_flooded() const;
  void note_tended();

  /// The first packet that is kept, from `index` on.
  std::optional<Entry> packet_from(std::uint64_t index) const;
  std::optional<Entry> keyframe_from(std::uint64_t index) const;
  /// Where decoding starts that shows `time_ns`, or else as soon after it as can be. There is none
  /// until the stream has got that far.
  std::optional<Entry> keyframe_for(std::int64_t time_ns) const;

  /// Lets go of what comes before the last keyframe that is within all three bounds.
  void forget(std::int64_t time_ns, std::int64_t arrival_ns, std::uint64_t index);

 private:
  // With the lock held.
  void note_arrival(const SourceInfo& source);
  void push(Entry entry);
  void learn_cadence(const Packet& packet);
  void drop_oldest();
  const Entry& at(std::uint64_t index) const { return entries_.at(index - entries_.front().index); }

  const std::size_t max_bytes_;
  mutable std::mutex mutex_;
  std::deque<Entry> entries_;
  std::deque<std::uint64_t> keyframes_;  ///< Their indexes.
  std::uint64_t next_index_ = 0;
  std::size_t untended_bytes_ = 0;
  std::shared_ptr<const std::string> caps_;
  std::deque<std::int64_t> recent_pts_ns_;
  State state_;
};

}  // namespace penstock
