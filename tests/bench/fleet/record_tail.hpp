#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "plugins/sources/descriptor.hpp"
#include "tests/bench/fleet/traffic.hpp"

namespace penstock::bench {

/// The record of one frame. Times are by `steady_ns`.
struct FrameRecord {
  double pts_s;
  std::int64_t arrived_ns;  ///< The record's own `time`.
  std::int64_t written_ns;  ///< When it was first seen to be in the file.
  std::vector<RelativeBox> boxes;
};

struct SourceRecords {
  /// A new stretch begins after each outage, across which `pts` need not count frames.
  std::vector<std::vector<FrameRecord>> stretches;
  bool is_interrupted = true;
  int crossings = 0;
};

/// Follows the service's JSON Lines file on a thread of its own. It looks at the file's size
/// between small pieces of parsing, so the parsing adds little to the latency that it finds.
class RecordTail {
 public:
  /// Makes the file, for the service to append to.
  explicit RecordTail(const std::string& path);

  /// How many have had a frame's record. Any thread.
  std::size_t sources_seen() const { return sources_seen_; }
  /// How many frames have. Any thread.
  std::size_t frames_seen() const { return frames_seen_; }
  /// Reads the rest and gives all, by source. Throws if a line was no record.
  std::map<std::string, SourceRecords> finish();

 private:
  struct Growth {
    std::int64_t size;
    std::int64_t time_ns;
  };

  void follow(const std::stop_token& stop);
  void note_growth();
  void read_piece();
  void take(std::string_view line, std::int64_t written_ns);

  Descriptor file_;
  std::int64_t wall_minus_steady_ns_;
  std::atomic<std::size_t> sources_seen_ = 0;
  std::atomic<std::size_t> frames_seen_ = 0;

  // The thread's, until it is joined.
  std::int64_t read_bytes_ = 0;
  std::deque<Growth> unread_;
  std::string unparsed_;
  std::string complaint_;
  std::map<std::string, SourceRecords> sources_;

  std::jthread thread_;
};

}  // namespace penstock::bench
