#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/api/stage.hpp"
#include "plugins/stages/count/geometry.hpp"
#include "plugins/stages/count/sighting.hpp"
#include "plugins/stages/track/objects.hpp"

namespace penstock {

/// Turns one source's tracks into events at its lines and zones.
class EventCounter final : public SourceLocal {
 public:
  struct Options {
    bool anchors_at_bottom = false;
    double margin = 0;            ///< As a share of a box's shorter side.
    std::int64_t max_age_ns = 0;  ///< A track that is not seen for longer is lost...
    /// ...unless the record has it again, or lists it as `hidden`.
    bool trusts_tracker = true;
  };

  EventCounter(const Figures& figures, const Options& options);

  /// Goes on with the tracks of `old`, whose lines and zones are matched by name. A line that has
  /// moved gives no event for that. A zone's new edge applies from the next record on, and those in
  /// a zone that has gone leave it then.
  void take_over(EventCounter& old);

  /// Some time before `update`.
  void fetch() const;
  /// Throws if the record is unfit for `update`, which cannot fail half-way.
  static void check(Value record);
  /// For each item. With no record, time passes and nothing is seen.
  void update(Value record, std::int64_t pts_ns, Emitter& emit);
  /// The occupancy of each zone that has had an event, or that it has gone.
  void restate(Emitter& emit) const;
  void end_all(std::string_view reason, Emitter& emit);

 private:
  struct Line {
    std::string name;
    Stretch fractions;
    std::vector<std::string> classes;
    std::string to_left;
    std::string to_right;
  };

  struct Zone {
    std::string name;
    std::vector<Spot> corners;
    std::vector<std::string> classes;
    std::int64_t min_dwell_ns = 0;
    int occupancy = 0;
    bool is_removed = false;
  };

  /// A track and a line. Sides are -1 for left, 1 for right and 0 for not known yet.
  struct Passage {
    int side = 0;
    int counted_side = 0;       ///< It lags while the track dithers.
    bool is_clear = false;      ///< It has been beyond the margin since it began or last crossed.
    bool went_through = false;  ///< Its last change of side was between the line's ends.
  };

  /// A track's stay in a zone.
  struct Visit {
    std::int64_t first_ns = 0;
    std::int64_t last_ns = 0;  ///< When it was last seen inside.
    std::optional<std::int64_t> outside_since_ns;
    bool has_entered = false;
    std::string label;  ///< As it entered, so that entries and exits balance for each label.
  };

  struct Track {
    std::int64_t number = 0;
    std::string label;
    std::int64_t label_lead = 0;  ///< Of the majority vote that picks it.
    ObjectBox box;
    Spot at;
    Spot usual_size;  ///< Of its box when that is whole.
    std::int64_t seen_ns = 0;
    bool is_awaited = false;  ///< By the tracker, as of the last record.
    Sighting sighting;
  };

  /// How far a track may dither, in pixels.
  struct Margin {
    double usual = 0;
    /// How far its anchor may be off on each axis, because its box is larger or smaller than usual.
    Spot doubt;
  };

  struct Listed {
    std::int64_t number = 0;
    std::size_t place = 0;  ///< In `tracks_`.
  };

  void note_awaited(Value record);
  Track* find(std::int64_t number);
  Track& track_of(std::int64_t number);
  Passage& passage_of(const Track& track, std::size_t line) {
    return passages_[(&track - tracks_.data()) * lines_.size() + line];
  }
  std::optional<Visit>& visit_of(const Track& track, std::size_t zone) {
    return visits_[(&track - tracks_.data()) * zones_.size() + zone];
  }

  Spot anchor_of(const ObjectBox& box) const;
  Passage passage_after_move(const Track& track, const Stretch& fractions, const Stretch& before,
                             const Passage& passage) const;
  void empty_removed_zones(Emitter& emit);
  void follow(const Object& object, Emitter& emit);
  void move(Track& track, const ObjectBox& box, double seconds, Emitter& emit);
  void pass(Track& track, std::size_t line, Spot to, Margin margin, Emitter& emit);
  void visit(Track& track, std::size_t zone, Margin margin, Emitter& emit);
  void leave(Track& track, std::size_t zone, std::string_view reason, Emitter& emit);
  template <class Test>
  void end_where(Test has_ended, std::string_view reason, Emitter& emit);
  DataWriter& report(std::string_view event, const Track& track, std::size_t zone, Emitter& emit);

  std::vector<Line> lines_;
  std::vector<Zone> zones_;
  Options options_;

  // Flat, so that `fetch` can ask for all of it.
  std::vector<Listed> listed_;  ///< By number.
  std::vector<Track> tracks_;
  std::vector<std::size_t> free_places_;
  std::vector<Passage> passages_;             ///< By place and line.
  std::vector<std::optional<Visit>> visits_;  ///< By place and zone.
  Spot size_;
  std::int64_t now_ns_ = 0;
  Pace pace_;
  bool has_updated_ = false;
};

}  // namespace penstock
