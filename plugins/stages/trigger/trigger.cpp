#include <algorithm>
#include <optional>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/field_path.hpp"
#include "plugins/stages/fields.hpp"
#include "plugins/stages/names.hpp"
#include "plugins/stages/trigger/rule.hpp"

namespace penstock {
namespace {

/// A rule that has found nothing in so many records is probably mistyped.
constexpr std::uint64_t kPatienceRecords = 1000;

/// A source's time without the stretches for which samples are missing.
class DataClock {
 public:
  /// For each item, before its records are read.
  void advance(const HostStage::Input& input) {
    if (!input.block_format) return;
    const std::int64_t pts_ns = input.item.pts_ns;
    if (end_ns_ && (input.after_gap || input.after_restart)) {
      lost_before_ns_ = lost_ns_;
      lost_ns_ += std::max<std::int64_t>(pts_ns - *end_ns_, 0);
      resumed_ns_ = pts_ns;
    }
    end_ns_ = pts_ns + to_ns(input.item.length / input.block_format->rate_hz);
  }

  /// A spectrum of what came before a gap arrives behind it.
  Moment at(std::int64_t pts_ns) const {
    return {pts_ns, pts_ns - (pts_ns < resumed_ns_ ? lost_before_ns_ : lost_ns_)};
  }

 private:
  std::optional<std::int64_t> end_ns_;
  std::int64_t resumed_ns_ = 0;
  std::int64_t lost_before_ns_ = 0;
  std::int64_t lost_ns_ = 0;
};

class Trigger final : public HostStage {
 public:
  Shape output() const override { return {.kind = Kind::values}; }

  std::unique_ptr<SourceLocal> attach(const Setting& params,
                                      const SourceInfo& source) const override {
    auto local = std::make_unique<Local>();
    local->source = source.name;
    for (const Setting& rule : params["rules"].list()) local->rules.emplace_back(rule);
    return local;
  }

  bool take_over(SourceLocal& old, SourceLocal& fresh) const override {
    auto& before = static_cast<Local&>(old);
    auto& now = static_cast<Local&>(fresh);
    now.clock = before.clock;
    now.alarms = before.alarms;
    now.removed = std::move(before.removed);
    for (Rule& earlier : before.rules) {
      const auto takes_over = [&](Rule& rule) { return rule.take_over(earlier); };
      if (std::ranges::none_of(now.rules, takes_over) && earlier.has_alarms()) {
        now.removed.push_back(std::move(earlier));
      }
    }
    return true;
  }

  void process(const Input& input, Emitter& emit) const override {
    auto& local = static_cast<Local&>(*input.local);
    AlarmLog& out = local.alarms.open(emit, input.item.pts_ns);
    local.end_removed(out);
    local.clock.advance(input);
    for (const Value record : input.records) {
      const Moment moment = local.clock.at(pts_of(record, input.item));
      for (Rule& rule : local.rules) {
        rule.read(record, moment, local.finder, out);
        rule.warn_if_lost(local.source, kPatienceRecords);
      }
    }
    for (Rule& rule : local.rules) {
      rule.end_item(out);
      rule.pass_time(local.clock.at(input.item.pts_ns), out);
    }
  }

  void interrupt(SourceLocal* local, SourceState state, Emitter& emit) const override {
    auto& own = static_cast<Local&>(*local);
    AlarmLog& out = own.alarms.open(emit);
    own.end_removed(out);
    for (Rule& rule : own.rules) rule.end_all(name_of(state), out);
  }

  void finish(SourceLocal* local, Emitter& emit) const override {
    interrupt(local, SourceState::ended, emit);
    auto& own = static_cast<Local&>(*local);
    for (Rule& rule : own.rules) {
      rule.warn_if_lost(own.source, 1);
      rule.warn_if_never_settled(own.source);
    }
  }

 private:
  struct Local : SourceLocal {
    void end_removed(AlarmLog& out) {
      for (Rule& rule : removed) rule.end_all("removed", out);
      removed.clear();
    }

    std::string source;
    std::vector<Rule> rules;
    std::vector<Rule> removed;  ///< By a reload. Their alarms end with the next item.
    FieldFinder finder;
    DataClock clock;
    AlarmLog alarms;
  };
};

std::string check_rule(const Setting& rule) {
  const Setting& above = rule["above"];
  const Setting& below = rule["below"];
  const Setting& clear_at = rule["clear_at"];
  if (above.is_set() == below.is_set()) return "needs either above or below";
  if (!clear_at.is_set()) return "";
  if (above.is_set()) return clear_at.real() > above.real() ? "clear_at must not exceed above" : "";
  return clear_at.real() < below.real() ? "clear_at must not be less than below" : "";
}

Param rule_param() {
  return Param::table(
             "", "",
             {Param::text("name", "For records and metrics.").required(),
              Param::text("field", "A path in the input's `data`, such as `channels.*.rms`.")
                  .as(ParamRole::number_field)
                  .required()
                  .check(check_field_path),
              Param::text("zone",
                          "Reads only this zone's events. By default, each zone has an alarm.")
                  .selects_by("zone"),
              Param::real("above", "The alarm starts when the value is greater than this."),
              Param::real("below", "Instead of `above`: when it is less than this."),
              Param::real("clear_at",
                          "It ends when the value is back to this. By default, the limit."),
              Param::real("for_s",
                          "How long the value must stay past the limit first, by `pts`. Time in "
                          "which samples were lost does not count.")
                  .range(0, 1e9)
                  .preset(0.0)})
      .check(check_rule);
}

}  // namespace

void add_trigger(Registry& registry) {
  registry.add(StageType{
      .name = "trigger",
      .help = "Starts and ends alarms when numbers in other stages' records pass a limit.",
      .params = {Param::list("rules", "Each path that a rule matches has an alarm of its own.",
                             rule_param())
                     .range(0, 256)
                     .required()
                     .per_source()
                     .check([](const Setting& rules) { return check_names(rules, "rule"); })},
      .takes = {Kind::values, Kind::objects},
      .max_inputs = kMaxStageInputs,
      .gives = Kind::values,
      .data =
          "`event` (`start` or `end`), `rule`, `field`, `value`, `reason`; after `count`, `zone`",
      .fields = trigger_fields,
      .only_remarks = true,
      .make = [](const Setting& /*params*/, std::span<const Shape> /*inputs*/) {
        return std::make_unique<Trigger>();
      }});
}

}  // namespace penstock
