#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/api/stage.hpp"
#include "plugins/stages/count/geometry.hpp"

namespace penstock {

/// Turns one source's tracks into events at its lines and zones.
class Counter final : public SourceLocal {
 public:
  /// `params` are the stage's. A track that is not seen for over `max_age_ns` is lost.
  Counter(const Setting& params, std::int64_t max_age_ns);

  /// Throws if the record is unfit for `update`, which cannot fail half-way.
  static void check(Value record);
  /// For each item. With no record, time passes and nothing is seen.
  void update(Value record, std::int64_t pts_ns, Emitter& emit);
  void end_all(std::string_view reason, Emitter& emit);

 private:
  struct Line {
    std::string name;
    Stretch fractions;
  };

  struct Zone {
    std::string name;
    std::vector<Spot> corners;
    std::int64_t min_dwell_ns = 0;
    int occupancy = 0;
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
    Spot at;
    std::int64_t seen_ns = 0;
    std::vector<Passage> passages;             ///< By line.
    std::vector<std::optional<Visit>> visits;  ///< By zone.
  };

  void follow(Value object, Emitter& emit);
  void pass(Track& track, std::size_t line, Spot to, double margin, Emitter& emit) const;
  void visit(Track& track, std::size_t zone, double margin, Emitter& emit);
  void leave(Track& track, std::size_t zone, std::string_view reason, Emitter& emit);
  void end_unseen_since(std::int64_t pts_ns, std::string_view reason, Emitter& emit);
  DataWriter& report(std::string_view event, const Track& track, std::size_t zone,
                     Emitter& emit) const;

  std::vector<Line> lines_;
  std::vector<Zone> zones_;
  bool anchors_at_bottom_;
  double margin_;
  std::int64_t max_age_ns_;

  std::map<std::int64_t, Track> tracks_;  ///< By number.
  Spot size_;
  std::int64_t now_ns_ = 0;
};

}  // namespace penstock
