#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pipeline/api/stage.hpp"
#include "plugins/stages/track/ground.hpp"
#include "plugins/stages/track/tracker.hpp"
#include "plugins/stages/track/votes.hpp"

namespace penstock {

/// One source's tracks, from the objects of a record to the same record with tracks.
class SourceTracks final : public SourceLocal {
 public:
  explicit SourceTracks(const Setting& params);

  void reset() { tracker_.reset(); }
  void take_over(SourceTracks& old);
  /// Throws, with nothing changed, if an object has no proper box.
  void follow(Value record, std::int64_t pts_ns, DataWriter& data);

 private:
  /// What is known of a track beside its box.
  struct Notes {
    Ballot label;
    AttributeVotes attributes;
    SpeedFit speed;
    std::int64_t voted_ns = 0;
  };

  /// One record's objects. All the sources of a thread use the same.
  struct Seen {
    Value record;
    std::int64_t pts_ns = 0;
    bool is_stale = false;
    double width = 0;
    double height = 0;
    std::vector<Object> objects;
    std::vector<Detection> detections;  ///< It may be longer, so that they keep their memory.
  };

  void read(Seen& seen);
  std::uint64_t bit_of(std::string_view label);
  void take_notes(const Seen& seen);
  void write(const Seen& seen, DataWriter& data);
  void write_object(const Seen& seen, std::size_t index, DataWriter& data);
  std::optional<GroundPoint> place_of(const Seen& seen, const Box& box) const;

  float start_score_;
  std::optional<Ground> ground_;

  Tracker tracker_;
  std::vector<Notes> notes_;
  std::vector<std::string> labels_;  ///< The first that it has seen, each of which has a bit.
};

}  // namespace penstock
