// The trigger stage and the prometheus sink, in a real runtime.

#include <algorithm>
#include <limits>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/field_path.hpp"
#include "tests/plugins/make_plugin.hpp"
#include "tests/support/harness.hpp"

namespace penstock {
namespace {

using Table = Setting::Table;
using List = Setting::List;
using Lines = std::vector<std::string>;
using Levels = std::vector<float>;
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

/// Channel 1 is called `de.x`.
void write_levels(DataWriter& data, const Levels& levels) {
  data.open_list("channels");
  for (std::size_t channel = 0; channel < levels.size(); ++channel) {
    data.open_table();
    if (channel == 1) data.add("name", "de.x");
    data.add("rms", levels[channel]);
    data.open_table("bands");
    data.add("2", 2);
    data.add("2.4GHz", 24);
    data.close();
    data.close();
  }
  data.close();
  data.add("bin_hz", 0.5);
}

bool is_peak(const Measure& measure) {
  return measure.kind == Measure::Kind::value_max || measure.kind == Measure::Kind::value_min;
}

/// Gives the levels for each item's `seq`, and then a record of another kind.
class Script final : public HostStage {
 public:
  explicit Script(const std::vector<Levels>& levels) : levels_(levels) {}

  Shape output() const override { return {.kind = Kind::values}; }
  void process(const Input& input, Emitter& emit) const override {
    emit.record().add("samples", 1);
    write_levels(emit.record(), levels_.at(input.item.seq));
  }

 private:
  const std::vector<Levels>& levels_;
};

/// One source whose items are a second apart, through `script` and `trigger`, to both sinks.
class Watch {
 public:
  Watch(List rules, std::vector<Levels> levels, const List& fields = {})
      : levels_(std::move(levels)) {
    add_builtin_types(registry_);
    registry_.add(StageType{.name = "script",
                            .takes = {Kind::samples},
                            .make = [this](const Setting&, std::span<const Shape>) {
                              return std::make_unique<Script>(levels_);
                            }});
    harness_.runtime().add_sink(
        {.name = "graphs", .inputs = {{"p", "script"}, {"p", "trigger"}}},
        make_plugin(registry_.sinks().at("prometheus"), {{"fields", fields}}));
    pipeline = &harness_.add_pipeline(registry_, {.kind = Kind::samples, .block = 1},
                                      {{"script"}, {"trigger", {{"rules", std::move(rules)}}}});
    source = harness_.attach("s");
  }

  void feed(std::size_t items) {
    for (; items > 0; --items) {
      test::Harness::feed(*source, std::array<std::byte, 4>{}, BlockFormat{.rate_hz = 1},
                          {.pts_ns = fed_++ * kNsPerSecond});
    }
  }

  /// Feeds the rest, and ends the source.
  Lines events() {
    feed(levels_.size() - fed_);
    harness_.drain();
    Lines lines;
    for (const test::Kept& record : harness_.records("trigger")) {
      const Value data = record.data();
      lines.push_back(concat(record.seq, ' ', data["event"].text(), ' ', data["field"].text(), ' ',
                             data["value"].number(), ' ', data["reason"].text()));
    }
    return lines;
  }

  Lines measures() {
    Lines lines;
    for (const Measure& measure : harness_.runtime().measures(*source)) {
      if (is_peak(measure)) continue;
      std::string& line = lines.emplace_back();
      for (const auto& label : measure.labels) line += label.second + '|';
      line += concat(measure.value);
    }
    return lines;
  }

  Pipeline* pipeline = nullptr;
  std::shared_ptr<Attachment> source;

 private:
  std::vector<Levels> levels_;
  std::int64_t fed_ = 0;
  Registry registry_;
  test::Harness harness_{open_cpu_device()};
};

List rule(Table limits, const char* field = "channels.*.rms") {
  limits.emplace_back("name", "loud");
  limits.emplace_back("field", field);
  return {Setting(std::move(limits))};
}

TEST(FieldPath, MatchesIndexesNamesAndKeys) {
  DataWriter data;
  data.open_table();
  write_levels(data, {1, 3});
  data.close();
  const std::vector<std::pair<const char*, const char*>> cases{
      {"bin_hz", "bin_hz(|bin_hz)=0.5 "},
      {"channels.*.rms", "channels.0.rms(0|rms)=1 channels.de.x.rms(de.x|rms)=3 "},
      {"channels.1.rms", "channels.de.x.rms(de.x|rms)=3 "},
      {"channels.de.x.bands.2.4GHz", "channels.de.x.bands.2.4GHz(de.x|bands.2.4GHz)=24 "},
      {"*.0.bands.*",
       "channels.0.bands.2(0|bands.2)=2 channels.0.bands.2.4GHz(0|bands.2.4GHz)=24 "},
      {"channels.0.peak", ""},
      {"bin_hz.0", ""},
      {"channels.2.rms", "lacks"},
  };
  FieldFinder finder;
  for (const auto& [path, expected] : cases) {
    std::string found;
    const bool lacks = finder.find(*data.begin(), path, [&](const Field& field) {
      found +=
          concat(field.path, '(', field.channel, '|', field.name, ")=", field.value.number(), ' ');
    });
    EXPECT_EQ(found + (lacks ? "lacks" : ""), expected) << path;
  }
}

TEST(Trigger, StartsAndEndsAlarms) {
  struct Case {
    const char* what;
    Table limits;
    std::vector<Levels> levels;
    Lines events;
  };
  const std::vector<Case> cases{
      {"a value at the limit is not past it",
       {{"above", 0.1}},
       {{0.1F}, {2}, {3}, {0.1F}},
       {"1 start channels.0.rms 2 above", "3 end channels.0.rms 0.1 cleared"}},
      {"clear_at",
       {{"below", 1}, {"clear_at", 3}},
       {{2}, {0}, {2}, {0}, {3}},
       {"1 start channels.0.rms 0 below", "4 end channels.0.rms 3 cleared"}},
      {"for_s starts again after a dip or a null",
       {{"above", 1}, {"for_s", 2}, {"clear_at", 0}},
       {{2}, {2}, {1}, {2}, {kNan}, {2}, {2}, {5}, {4}},
       {"7 start channels.0.rms 5 above", "8 end channels.0.rms 4 ended"}},
      {"a null neither starts nor ends one",
       {{"below", 1}},
       {{kNan}, {0}, {kNan}, {1}},
       {"1 start channels.0.rms 0 below", "3 end channels.0.rms 1 cleared"}},
      {"each path by itself, until it is gone",
       {{"above", 1}},
       {{0, 2}, {3, 2}, {3}, {}},
       {"0 start channels.de.x.rms 2 above", "1 start channels.0.rms 3 above",
        "2 end channels.de.x.rms 2 absent", "3 end channels.0.rms 3 absent"}},
  };
  for (const Case& each : cases) {
    EXPECT_EQ(Watch(rule(each.limits), each.levels).events(), each.events) << each.what;
  }
}

TEST(Trigger, EndsItsAlarmsWhenALiveSourceGoesAway) {
  Watch watch(rule({{"above", 1}, {"for_s", 1}}), {{2}, {2}, {3}, {3}});
  watch.pipeline->set_paused(true);  // So that the outage falls in the middle of a job.
  watch.feed(2);
  watch.source->report(SourceState::stalled, "");
  watch.source->report(SourceState::unreachable, "");
  EXPECT_EQ(watch.events(),
            (Lines{"1 start channels.0.rms 2 above", "1 end channels.0.rms 2 stalled",
                   "3 start channels.0.rms 3 above", "3 end channels.0.rms 3 ended"}));
}

TEST(Trigger, RefusesRulesThatCannotWork) {
  const Setting twice = rule({{"above", 1}})[0];
  const std::vector<std::pair<List, const char*>> cases{
      {rule({}), "needs either above or below"},
      {rule({{"above", 1}, {"below", 0}}), "needs either above or below"},
      {rule({{"above", 1}, {"clear_at", 2}}), "clear_at must not exceed above"},
      {rule({{"below", 1}, {"clear_at", 0}}), "clear_at must not be less than below"},
      {rule({{"above", 1}}, "channels..rms"), "joined by dots"},
      {rule({{"above", 1}}, "channels.*.r*"), "* only for a whole step"},
      {rule({{"above", 1}}, "data.fraction"), "leave that out"},
      {{twice, twice}, "two rules are named \"loud\""},
      {{Table{{"name", ""}, {"field", "rms"}, {"above", 1}}}, "a rule's name is empty"},
  };
  for (const auto& [rules, complaint] : cases) {
    std::vector<Problem> problems;
    ParamChecker("/", problems)
        .check(builtin_types().stages().at("trigger").params, Table{{"rules", rules}}, "");
    ASSERT_EQ(problems.size(), 1) << complaint;
    EXPECT_NE(problems[0].message.find(complaint), std::string::npos) << problems[0].message;
  }
}

TEST(PrometheusSink, HasValuesOnlyWhileTheSourceIsUp) {
  Watch watch(rule({{"above", 1}}), {{2, 3}, {0, kNan}}, {"channels.*.rms", "bin_hz", "channels"});
  const auto comes_to = [&](const Lines& lines) {
    return test::eventually([&] { return watch.measures() == lines; });
  };
  EXPECT_EQ(watch.measures(), (Lines{"trigger|loud|end|||0", "trigger|loud|start|||0"}));
  watch.feed(1);
  EXPECT_TRUE(comes_to({"script|rms|0|2", "script|rms|de.x|3", "script|bin_hz||0.5",
                        "trigger|loud|end|||0", "trigger|loud|start|||2", "trigger|loud|1"}));
  watch.feed(1);
  EXPECT_TRUE(comes_to({"script|rms|0|0", "script|bin_hz||0.5", "trigger|loud|end|||1",
                        "trigger|loud|start|||2", "trigger|loud|1"}));
  watch.source->report(SourceState::stalled, "");
  EXPECT_TRUE(comes_to({"trigger|loud|end|||2", "trigger|loud|start|||2", "trigger|loud|0"}));
}

TEST(PrometheusSink, ShowsNoValueFromBeforeAnOutage) {
  const auto sink = make_plugin(builtin_types().sinks().at("prometheus"), {{"fields", "level"}});
  const SourceInfo source{.stages = CurrentStages({{"count"}, {"spectrum"}})};
  const auto values_after = [&](std::string_view stage, const char* key, const char* text) {
    DataWriter data;
    data.open_table();
    data.add(key, text);
    if (stage != kHealthStage) data.add("level", 1);
    data.close_all();
    sink->write(std::array{Record{.source = &source, .stage = stage, .data = *data.begin()}});
    std::vector<Measure> measures;
    dynamic_cast<GivesMeasures&>(*sink).measure(source, measures);
    std::erase_if(measures, is_peak);
    Lines stages;
    for (const Measure& each : measures) stages.push_back(each.labels.front().second);
    return stages;
  };
  values_after("count", "zone", "yard");
  EXPECT_EQ(values_after("spectrum", "note", ""), (Lines{"count", "spectrum"}));
  values_after(kHealthStage, "state", "stalled");
  EXPECT_EQ(values_after(kHealthStage, "state", "up"), Lines{"count"});
  EXPECT_EQ(values_after("spectrum", "note", ""), (Lines{"count", "spectrum"}));
  sink->end_source(source);
  EXPECT_EQ(values_after(kHealthStage, "note", ""), Lines{});
}

TEST(PrometheusSink, BoundsItsSeries) {
  const auto sink = make_plugin(builtin_types().sinks().at("prometheus"), {{"fields", "psd.*"}});
  const SourceInfo source{.stages = CurrentStages({{"count"}, {"spectrum"}})};
  DataWriter data;
  for (int label = 0; label <= 9000; ++label) {
    data.clear();
    data.open_table();
    data.add("event", "cross");
    data.add("label", std::to_string(label));
    data.open_list("psd");
    for (int bin = 0; label == 9000 && bin < 9000; ++bin) data.push(bin);
    data.close_all();
    sink->write(std::array{Record{.source = &source, .stage = "count", .data = *data.begin()}});
  }
  std::vector<Measure> measures;
  dynamic_cast<GivesMeasures&>(*sink).measure(source, measures);
  EXPECT_EQ(std::ranges::count(measures, Measure::Kind::value, &Measure::kind), 8192);
  EXPECT_EQ(std::ranges::count_if(measures, is_peak), 2 * 8192);
  EXPECT_EQ(std::ranges::count(measures, Measure::Kind::events_total, &Measure::kind), 8192);
}

}  // namespace
}  // namespace penstock
