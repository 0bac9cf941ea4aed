#include "pipeline/api/registry.hpp"
#include "plugins/stages/fields.hpp"
#include "plugins/stages/track/source_tracks.hpp"

namespace penstock {
namespace {

class Track final : public HostStage {
 public:
  Shape output() const override { return {.kind = Kind::objects}; }

  Outline outline(const Setting& params) const override {
    return {.track_memory_s = params["max_age_s"].real()};
  }

  bool take_over(SourceLocal& old, SourceLocal& fresh) const override {
    static_cast<SourceTracks&>(fresh).take_over(static_cast<SourceTracks&>(old));
    return true;
  }

  std::unique_ptr<SourceLocal> attach(const Setting& params,
                                      const SourceInfo& /*source*/) const override {
    return std::make_unique<SourceTracks>(params);
  }

  void process(const Input& input, Emitter& emit) const override {
    auto& tracks = static_cast<SourceTracks&>(*input.local);
    if (input.after_restart) tracks.reset();
    const Value record = record_with_objects(input.records);
    if (!record) return;
    tracks.follow(record, input.item.pts_ns, emit.record());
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
      Param::real("max_still_s",
                  "One that stood still is awaited five times as long as it stood, up to this.")
          .range(0, 86400)
          .preset(30.0)
          .per_source(),
      Param::real("start_score",
                  "A detection with a lower score may continue a track, but starts none.")
          .range(0, 1)
          .preset(0.5)
          .per_source(),
      ground_param(),
  };
}

}  // namespace

void add_track(Registry& registry) {
  registry.add(
      StageType{.name = "track",
                .help = "Follows objects from frame to frame, and gives each a number.",
                .params = track_params(),
                .takes = {Kind::objects},
                .gives = Kind::objects,
                .data = "as its input, each object with `track`, once with `first_box`, and with "
                        "`ground` also `position_m` and `speed_m_s`; while tracks that stood still "
                        "are out of sight, `hidden`; with more than 1,000 objects, `omitted`",
                .fields = track_fields,
                .adds = {.track = true},
                .make = [](const Setting& /*params*/, std::span<const Shape> /*inputs*/) {
                  return std::make_unique<Track>();
                }});
}

}  // namespace penstock
