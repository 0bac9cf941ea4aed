#include <algorithm>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/stages/count/counter.hpp"
#include "plugins/stages/names.hpp"
#include "plugins/stages/track/objects.hpp"

namespace penstock {
namespace {

/// A track must not be given up here while a tracker may still find it again.
double max_age_s(const Setting& params, const SourceInfo& source) {
  if (params["max_age_s"].is_set()) return params["max_age_s"].real();
  std::optional<double> longest;
  for (const StageInfo& stage : source.stages) {
    if (!stage.is_tracker || !stage.params["max_age_s"].is_set()) continue;
    longest = std::max(longest.value_or(0), stage.params["max_age_s"].real());
  }
  return longest.value_or(kDefaultMaxAgeS);
}

class Count final : public HostStage {
 public:
  Shape output() const override { return {.kind = Kind::values}; }

  std::unique_ptr<SourceLocal> attach(const Setting& params,
                                      const SourceInfo& source) const override {
    return std::make_unique<Counter>(params, to_ns(max_age_s(params, source)));
  }

  void process(const Input& input, Emitter& emit) const override {
    auto& counter = static_cast<Counter&>(*input.local);
    const Value record = record_with_objects(input.records);
    // First, since an exception takes back the events of the item.
    Counter::check(record);
    if (input.after_restart) counter.end_all("restarted", emit);
    counter.update(record, input.item.pts_ns, emit);
  }

  void interrupt(SourceLocal* local, SourceState state, Emitter& emit) const override {
    static_cast<Counter&>(*local).end_all(name_of(state), emit);
  }

  void finish(SourceLocal* local, Emitter& emit) const override {
    interrupt(local, SourceState::ended, emit);
  }
};

std::string check_line(const Setting& line) {
  return line["from"] == line["to"] ? "from and to must differ" : "";
}

std::string check_polygon(const Setting& polygon) {
  const Spot first = spot_of(polygon.list().front());
  Spot along;
  for (const Setting& corner : polygon.list()) {
    const Spot step = spot_of(corner) - first;
    if (along == Spot()) along = step;
    if (std::abs(along.cross(step)) > 1e-12) return "";
  }
  return "has no area: its corners lie on one line";
}

Param point(std::string name, std::string help) {
  return Param::list(std::move(name), std::move(help), Param::real("", "").range(0, 1)).range(2, 2);
}

std::vector<Param> count_params() {
  const Param name = Param::text("name", "For records and metrics.").required();
  const Param line =
      Param::table(
          "", "",
          {name, point("from", "[x, y] in fractions of the upright frame.").required(),
           point("to", "The other end. Left and right are as seen looking towards it.").required()})
          .check(check_line);
  const Param zone = Param::table(
      "", "",
      {name,
       Param::list("polygon", "Corners as [x, y] in fractions of the upright frame.", point("", ""))
           .range(3, 256)
           .required()
           .check(check_polygon),
       Param::real("min_dwell_s", "An object enters only when it has been inside for this long.")
           .range(0, 1e9)
           .preset(0.0)});
  return {
      Param::list("lines", "Each gives an event when an object crosses it.", line)
          .range(0, 64)
          .per_source()
          .check([](const Setting& lines) { return check_names(lines, "line"); }),
      Param::list("zones", "Each gives an event when an object enters or leaves it.", zone)
          .range(0, 64)
          .per_source()
          .check([](const Setting& zones) { return check_names(zones, "zone"); }),
      Param::choice("anchor", "The point of a box that counts: its middle, or that of its base.",
                    {"center", "bottom"})
          .preset("center")
          .per_source(),
      Param::real("margin",
                  "How far an object may dither on a line or a zone's edge, as a fraction of its "
                  "box's shorter side.")
          .range(0, 10)
          .preset(0.5)
          .per_source(),
      Param::real("max_age_s",
                  "A track that is not seen for longer leaves its zones. By default, that of the "
                  "`track` stage, or 1.5 without one.")
          .range(0, 3600)
          .per_source(),
  };
}

}  // namespace

void add_count(Registry& registry) {
  registry.add(StageType{
      .name = "count",
      .help = "Reports tracked objects that cross lines, and that enter and leave zones.",
      .params = count_params(),
      .takes = {Kind::objects},
      .gives = Kind::values,
      .data = "`event` (`cross`, `enter` or `leave`), `track`, `label`; for a line `line`, "
              "`direction`; for a zone `zone`, `dwell_s`, `occupancy`, and on leaving `reason`",
      .has_lines_and_zones = true,
      .make = [](const Setting& /*params*/, std::span<const Shape> inputs) {
        if (!inputs.front().is_tracked) {
          throw SettingError("inputs", "count takes tracked objects; put a track stage before it");
        }
        return std::make_unique<Count>();
      }});
}

}  // namespace penstock
