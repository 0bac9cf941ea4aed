#include <algorithm>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/stages/count/counter.hpp"
#include "plugins/stages/fields.hpp"
#include "plugins/stages/names.hpp"
#include "plugins/stages/track/objects.hpp"

namespace penstock {
namespace {

/// A track must not be given up here while a tracker may still find it again.
double max_age_s(const Setting& params, const SourceInfo& source) {
  if (params["max_age_s"].is_set()) return params["max_age_s"].real();
  std::optional<double> longest;
  const CurrentStages::List stages = source.stages.get();
  for (const StageInfo& stage : *stages) longest = std::max(longest, stage.outline.track_memory_s);
  return longest.value_or(kDefaultMaxAgeS);
}

Figures::Point point_of(const Setting& pair) {
  return {pair.list()[0].real(), pair.list()[1].real()};
}

std::vector<std::string> classes_of(const Setting& figure) {
  std::vector<std::string> classes;
  for (const Setting& name : figure["classes"].list()) classes.push_back(name.text());
  return classes;
}

Figures figures_of(const Setting& params) {
  Figures figures;
  for (const Setting& line : params["lines"].list()) {
    figures.lines.push_back({line["name"].text(), point_of(line["from"]), point_of(line["to"]),
                             classes_of(line), text_or_empty(line["to_left"]),
                             text_or_empty(line["to_right"])});
  }
  for (const Setting& given : params["zones"].list()) {
    Figures::Zone& zone =
        figures.zones.emplace_back(Figures::Zone{.name = given["name"].text(),
                                                 .min_dwell_s = given["min_dwell_s"].real(),
                                                 .classes = classes_of(given)});
    for (const Setting& corner : given["polygon"].list()) zone.polygon.push_back(point_of(corner));
  }
  return figures;
}

class Count final : public HostStage {
 public:
  Shape output() const override { return {.kind = Kind::values}; }

  Outline outline(const Setting& params) const override { return {.figures = figures_of(params)}; }

  bool take_over(SourceLocal& old, SourceLocal& fresh) const override {
    static_cast<EventCounter&>(fresh).take_over(static_cast<EventCounter&>(old));
    return true;
  }

  std::unique_ptr<SourceLocal> attach(const Setting& params,
                                      const SourceInfo& source) const override {
    return std::make_unique<EventCounter>(
        figures_of(params),
        EventCounter::Options{.anchors_at_bottom = params["anchor"].text() == "bottom",
                              .margin = params["margin"].real(),
                              .max_age_ns = to_ns(max_age_s(params, source)),
                              .trusts_tracker = !params["max_age_s"].is_set()});
  }

  void process(const Input& input, Emitter& emit) const override {
    auto& counter = static_cast<EventCounter&>(*input.local);
    counter.fetch();
    const Value record = record_with_objects(input.records);
    // First, since an exception takes back the events of the item.
    EventCounter::check(record);
    if (input.after_restart) counter.end_all("restarted", emit);
    counter.update(record, input.item.pts_ns, emit);
  }

  void restate(const SourceLocal* local, Emitter& emit) const override {
    static_cast<const EventCounter&>(*local).restate(emit);
  }

  void interrupt(SourceLocal* local, SourceState state, Emitter& emit) const override {
    static_cast<EventCounter&>(*local).end_all(name_of(state), emit);
  }

  void finish(SourceLocal* local, Emitter& emit) const override {
    interrupt(local, SourceState::ended, emit);
  }
};

std::string check_line(const Setting& line) {
  if (line["from"] == line["to"]) return "from and to must differ";
  const auto name_of = [&](const char* key) { return line[key].is_set() ? line[key].text() : key; };
  if (name_of("to_left").empty() || name_of("to_right").empty())
    return "a direction's name is empty";
  return name_of("to_left") == name_of("to_right") ? "its two directions must have different names"
                                                   : "";
}

std::string check_polygon(const Setting& polygon) {
  const Spot first = spot_of(point_of(polygon.list().front()));
  Spot along;
  for (const Setting& corner : polygon.list()) {
    const Spot step = spot_of(point_of(corner)) - first;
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
  const Param classes =
      Param::list("classes", "The labels that count. By default, all.", Param::text("", ""))
          .or_single();
  const Param line =
      Param::table(
          "", "",
          {name, point("from", "[x, y] in fractions of the upright frame.").required(),
           point("to", "The other end. Left and right are as seen looking towards it.").required(),
           classes, Param::text("to_left", "A name for that `direction`, such as `in`."),
           Param::text("to_right", "Likewise.")})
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
           .preset(0.0),
       classes});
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
                  "A track that is not seen for longer leaves its zones. By default, when the "
                  "`track` stage gives it up, or after 1.5 without one.")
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
      .data = "`event` (`cross`, `enter` or `leave`), `track`, `label`, and as its object last had "
              "them `box`, `score`, `attributes`, `speed_m_s`; for a line `line`, "
              "`direction`; for a zone `zone`, `dwell_s`, `occupancy`, and on leaving `reason`",
      .fields = count_fields,
      .reads = {.track = true},
      .make = [](const Setting& params, std::span<const Shape> inputs) {
        for (const char* key : {"lines", "zones"}) {
          for (const Setting& figure : params[key].list())
            check_classes(key, figure["classes"], inputs.front().labels);
        }
        return std::make_unique<Count>();
      }});
}

}  // namespace penstock
