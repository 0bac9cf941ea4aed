#include <algorithm>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/stages/track/tracker.hpp"

namespace penstock {
namespace {

/// So many long steps in a row are the source's rate, not an outage.
constexpr int kPatienceItems = 10;

/// Within the record's picture.
void write_box(const ObjectBox& box, Value record, DataWriter& data) {
  const auto push = [&](double edge, Value side) {
    data.push(static_cast<float>(side.number() > 0 ? std::clamp(edge, 0.0, side.number()) : edge));
  };
  data.open_list("box");
  for (const double half : {-0.5, 0.5}) {
    push(box.x + half * box.width, record["width"]);
    push(box.y + half * box.height, record["height"]);
  }
  data.close();
}

class SourceTracks final : public SourceLocal {
 public:
  SourceTracks(const Setting& params, const SourceInfo& source)
      : source_(source.name),
        start_score_(static_cast<float>(params["start_score"].real())),
        max_age_ns_(to_ns(params["max_age_s"].real())),
        tracker_(params["min_hits"].integer(), max_age_ns_) {}

  void reset() { tracker_.reset(); }

  void follow(Value record, std::int64_t pts_ns) {
    detections_.clear();
    for (const Value object : record["objects"]) {
      if (detections_.size() == kMaxTrackedObjects) break;
      detections_.push_back(detection_of(object));
    }
    warn_if_too_slow(pts_ns);
    tracker_.update(detections_, pts_ns, record["stale"].boolean());
  }

  /// The record that was last followed, with its tracks.
  void write(Value record, DataWriter& data) const {
    for (const Value member : record) {
      if (member.key() == "objects") {
        write_objects(record, data);
      } else if (member.key() != "omitted") {
        data.add(member.key(), member);
      }
    }
    const auto found_no_room = [](const Tracker::Detection& detection) {
      return detection.is_strong && !detection.is_taken;
    };
    const std::size_t omitted = record["omitted"].integer() + record["objects"].size() -
                                detections_.size() +
                                std::ranges::count_if(detections_, found_no_room);
    if (omitted > 0) data.add("omitted", omitted);
  }

 private:
  Tracker::Detection detection_of(Value object) const {
    const std::string_view label = object["label"].text();
    const Value score = object["score"];
    // The score of motion says how full its box is, not how sure.
    const bool is_weak =
        label != "motion" && score.is_number() && static_cast<float>(score.number()) < start_score_;
    return {.box = box_of(object),
            .label = std::hash<std::string_view>()(label),
            .is_strong = !is_weak};
  }

  void write_objects(Value record, DataWriter& data) const {
    data.open_list("objects");
    Value::Iterator next = record["objects"].begin();
    for (const Tracker::Detection& detection : detections_) {
      const Value object = *next++;
      if (detection.track == 0) continue;
      data.open_table();
      for (const Value member : object) {
        if (member.key() == "box" && detection.estimate) {
          write_box(*detection.estimate, record, data);
        } else if (member.key() != "track") {
          data.add(member.key(), member);
        }
      }
      data.add("track", detection.track);
      data.close();
    }
    data.close();
  }

  /// Once at most.
  void warn_if_too_slow(std::int64_t pts_ns) {
    const std::int64_t step_ns = pts_ns - std::exchange(last_pts_ns_, pts_ns);
    if (long_steps_ == kPatienceItems) return;
    long_steps_ = step_ns > max_age_ns_ ? long_steps_ + 1 : 0;
    if (long_steps_ < kPatienceItems) return;
    log(LogLevel::warn, "source \"", source_, "\": items are ", to_seconds(step_ns),
        " s apart, so no track lasts from one to the next; raise max_age_s");
  }

  std::string source_;
  float start_score_;
  std::int64_t max_age_ns_;

  Tracker tracker_;
  std::vector<Tracker::Detection> detections_;
  std::int64_t last_pts_ns_ = 0;
  int long_steps_ = 0;
};

class Track final : public HostStage {
 public:
  Shape output() const override { return {.kind = Kind::objects, .is_tracked = true}; }

  std::unique_ptr<SourceLocal> attach(const Setting& params,
                                      const SourceInfo& source) const override {
    return std::make_unique<SourceTracks>(params, source);
  }

  void process(const Input& input, Emitter& emit) const override {
    auto& tracks = static_cast<SourceTracks&>(*input.local);
    if (input.after_restart) tracks.reset();
    const Value record = record_with_objects(input.records);
    if (!record) return;
    tracks.follow(record, input.item.pts_ns);
    tracks.write(record, emit.record());
  }

  void interrupt(SourceLocal* local, SourceState /*state*/, Emitter& /*emit*/) const override {
    static_cast<SourceTracks&>(*local).reset();
  }
};

std::vector<Param> track_params() {
  return {
      Param::integer("min_hits", "A new object is left out until it has been seen this often.")
          .range(1, 1000)
          .preset(3)
          .per_source(),
      Param::real("max_age_s", "A track that is not seen for longer is lost.")
          .range(0, 3600)
          .preset(kDefaultMaxAgeS)
          .per_source(),
      Param::real("start_score",
                  "A detection with a lower score may continue a track, but starts none.")
          .range(0, 1)
          .preset(0.5)
          .per_source(),
  };
}

}  // namespace

void add_track(Registry& registry) {
  registry.add(StageType{
      .name = "track",
      .help = "Follows objects from frame to frame, and gives each a number.",
      .params = track_params(),
      .takes = {Kind::objects},
      .gives = Kind::objects,
      .data = "as its input, each object with `track`; with more than 1,000 objects, `omitted`",
      .is_tracker = true,
      .make = [](const Setting& /*params*/, std::span<const Shape> /*inputs*/) {
        return std::make_unique<Track>();
      }});
}

}  // namespace penstock
