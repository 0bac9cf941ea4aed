#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <tuple>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/field_path.hpp"
#include "plugins/stages/fields.hpp"
#include "plugins/stages/names.hpp"

namespace penstock {
namespace {

/// A rule that has found nothing in so many records is probably mistyped.
constexpr std::uint64_t kPatienceRecords = 1000;

/// A record's number, which keeps its width so that 0.1f is 0.1 to a rule and to a sink alike.
struct Level {
  bool exceeds(double limit, double sign) const {
    return sign * value > sign * (is_narrow ? static_cast<float>(limit) : limit);
  }

  double value = 0;
  bool is_narrow = false;
};

/// Everything leaves its zones when a source ends or goes away. Such a record's `occupancy` and
/// `dwell_s` are less than the scene's.
bool is_cut_short(Value record) {
  const std::string_view reason = record["reason"].text();
  return record["event"].text() == "leave" && reason != "left" && reason != "lost" &&
         reason != "restarted";
}

/// One rule, for one source.
class Rule {
 public:
  explicit Rule(const Setting& rule)
      : name_(rule["name"].text()),
        field_(rule["field"].text()),
        zone_(text_or_empty(rule["zone"])),
        side_(rule["above"].is_set() ? "above" : "below"),
        sign_(rule["above"].is_set() ? 1 : -1),
        limit_(rule[side_].real()),
        clear_at_(rule["clear_at"].is_set() ? rule["clear_at"].real() : limit_),
        for_ns_(to_ns(rule["for_s"].real())) {}

  void read(Value record, std::int64_t pts_ns, FieldFinder& finder, Emitter& emit) {
    ++records_;
    const std::string_view zone = record["zone"].text();
    if (!zone_.empty() && zone != zone_) return;
    if (record["event"].text() == "leave" && record["reason"].text() == "removed") {
      return remove_alarms(
          [&](const std::string& its_zone, const Alarm&) { return its_zone == zone; }, emit);
    }
    if (sign_ < 0 && !zone.empty() && is_cut_short(record)) return;
    bool has_field = false;
    const auto visit = [&](const Field& field) {
      has_field = true;
      update(zone, field, pts_ns, emit);
    };
    const bool lacks = finder.find(record, field_, std::cref(visit));
    // Objects and peaks come and go, but a channel that is never there is mistyped.
    is_found_ |= lacks && finder.lacking_list() != "channels";
    // A field that is merely missing is in another input's records, but an element may be gone.
    std::erase_if(alarms_, [&](const auto& entry) {
      const auto& [place, alarm] = entry;
      const std::string& path = std::get<1>(place);
      if (alarm.record == records_ || !finder.find(record, path, [](const Field&) {})) return false;
      if (alarm.is_active) report("end", place, alarm.level, "absent", emit);
      return true;
    });
    has_found_field_ = has_found_field_ || (has_field && zone.empty());
  }

  /// After an item's records. A reload may have taken a path away, such as a band's, which shows in
  /// the first item that has the field again.
  void end_item(Emitter& emit) {
    if (std::exchange(has_found_field_, false) && changed_at_record_) {
      const std::uint64_t changed_at = *std::exchange(changed_at_record_, std::nullopt);
      remove_alarms([&](const std::string& zone,
                        const Alarm& alarm) { return zone.empty() && alarm.record <= changed_at; },
                    emit);
    }
  }

  /// Goes on with the alarms of `old`, if that is the same rule but for its numbers.
  bool take_over(Rule& old) {
    if (std::tie(name_, field_, zone_, side_) !=
        std::tie(old.name_, old.field_, old.zone_, old.side_)) {
      return false;
    }
    alarms_ = std::exchange(old.alarms_, {});
    records_ = old.records_;
    is_found_ = old.is_found_;
    changed_at_record_ = records_;
    return true;
  }

  bool has_alarms() const { return !alarms_.empty(); }

  /// A zone has records only when it changes, so its values hold in between.
  void pass_time(std::int64_t pts_ns, Emitter& emit) {
    for (auto& [place, alarm] : alarms_) {
      if (!std::get<0>(place).empty()) start_if_due(place, alarm, pts_ns, emit);
    }
  }

  void end_all(std::string_view reason, Emitter& emit) {
    for (const auto& [place, alarm] : std::exchange(alarms_, {})) {
      if (alarm.is_active) report("end", place, alarm.level, reason, emit);
    }
  }

  /// Once at most.
  void warn_if_lost(const std::string& source, std::uint64_t after_records) {
    if (records_ < after_records || std::exchange(is_found_, true)) return;
    log(LogLevel::warn, "source \"", source, "\": rule \"", name_, "\" finds no number at ", field_,
        zone_.empty() ? "" : concat(" in the zone \"", zone_, '"'));
  }

 private:
  /// A zone, which is empty for records that have none, and a path.
  using Place = std::tuple<std::string, std::string>;

  /// Of a path that is past the limit, or has been and is not clear yet.
  struct Alarm {
    std::int64_t since_ns = 0;
    std::uint64_t record = 0;  ///< The last that had the path.
    Level level;
    bool is_active = false;
  };

  void update(std::string_view zone, const Field& field, std::int64_t pts_ns, Emitter& emit) {
    const Level level{field.value.number(), field.value.type() == ValueType::real32};
    const bool is_known = field.value.is_number() && std::isfinite(level.value);
    is_found_ |= field.value.is_number() || !field.value;
    const bool is_past = is_known && level.exceeds(limit_, sign_);
    auto entry = alarms_.find(std::tuple(zone, field.path));
    if (entry == alarms_.end()) {
      if (!is_past) return;
      entry = alarms_.emplace(Place(zone, field.path), Alarm{.since_ns = pts_ns}).first;
    }
    Alarm& alarm = entry->second;
    alarm.record = records_;
    if (is_known) alarm.level = level;

    if (alarm.is_active) {
      if (!is_known || level.exceeds(clear_at_, sign_)) return;
      report("end", entry->first, level, "cleared", emit);
      alarms_.erase(entry);
    } else if (!is_past) {
      alarms_.erase(entry);
    } else {
      start_if_due(entry->first, alarm, pts_ns, emit);
    }
  }

  /// Ends the alarms for which `is_gone` holds, since no record will clear them.
  template <class Test>
  void remove_alarms(Test is_gone, Emitter& emit) {
    std::erase_if(alarms_, [&](const auto& entry) {
      const auto& [place, alarm] = entry;
      if (!is_gone(std::get<0>(place), alarm)) return false;
      if (alarm.is_active) report("end", place, alarm.level, "removed", emit);
      return true;
    });
  }

  void start_if_due(const Place& place, Alarm& alarm, std::int64_t pts_ns, Emitter& emit) const {
    if (alarm.is_active || pts_ns - alarm.since_ns < for_ns_) return;
    alarm.is_active = true;
    report("start", place, alarm.level, side_, emit);
  }

  void report(std::string_view event, const Place& place, Level level, std::string_view reason,
              Emitter& emit) const {
    const auto& [zone, path] = place;
    DataWriter& data = emit.record();
    data.add("event", event);
    data.add("rule", name_);
    if (!zone.empty()) data.add("zone", zone);
    data.add("field", path);
    if (level.is_narrow) {
      data.add("value", static_cast<float>(level.value));
    } else {
      data.add("value", level.value);
    }
    data.add("reason", reason);
  }

  std::string name_;
  std::string field_;
  std::string zone_;
  std::string_view side_;
  double sign_;
  double limit_;
  double clear_at_;
  std::int64_t for_ns_;

  std::map<Place, Alarm, std::less<>> alarms_;
  std::optional<std::uint64_t> changed_at_record_;  ///< By a reload, since it last found its field.
  bool has_found_field_ = false;                    ///< In the item at hand.
  std::uint64_t records_ = 0;
  bool is_found_ = false;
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
    local.end_removed(emit);
    for (const Value record : input.records) {
      for (Rule& rule : local.rules) {
        rule.read(record, input.item.pts_ns, local.finder, emit);
        rule.warn_if_lost(local.source, kPatienceRecords);
      }
    }
    for (Rule& rule : local.rules) {
      rule.end_item(emit);
      rule.pass_time(input.item.pts_ns, emit);
    }
  }

  void interrupt(SourceLocal* local, SourceState state, Emitter& emit) const override {
    static_cast<Local&>(*local).end_removed(emit);
    for (Rule& rule : static_cast<Local&>(*local).rules) rule.end_all(name_of(state), emit);
  }

  void finish(SourceLocal* local, Emitter& emit) const override {
    interrupt(local, SourceState::ended, emit);
    auto& own = static_cast<Local&>(*local);
    for (Rule& rule : own.rules) rule.warn_if_lost(own.source, 1);
  }

 private:
  struct Local : SourceLocal {
    void end_removed(Emitter& emit) {
      for (Rule& rule : removed) rule.end_all("removed", emit);
      removed.clear();
    }

    std::string source;
    std::vector<Rule> rules;
    std::vector<Rule> removed;  ///< By a reload. Their alarms end with the next item.
    FieldFinder finder;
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
              Param::real("for_s", "How long the value must stay past the limit first, by `pts`.")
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
