#include "plugins/stages/trigger/rule.hpp"

#include <cmath>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

/// Everything leaves its zones when a source ends or goes away. Such a record's `occupancy` and
/// `dwell_s` are less than the scene's.
bool is_cut_short(Value record) {
  const std::string_view reason = record["reason"].text();
  return record["event"].text() == "leave" && reason != "left" && reason != "lost" &&
         reason != "restarted";
}

/// Whether a filter's settling could be why the value is on its side of `limit`.
bool is_in_doubt(Value record, const Field& field, double limit) {
  if (field.channel.empty()) return false;
  const bool is_settling = record["settling"].boolean();
  const Value rising = record["rising"];
  if (!is_settling && !rising.is_number()) return false;
  const std::string_view name = field.name;
  if (name == "stuck" || name == "held" || name == "non_finite") return false;
  if (is_settling) return true;
  const double value = field.value.number();
  if (name == "level_db" || name.starts_with("bands_db.")) {
    return value <= limit + 20 * std::log10(rising.number());
  }
  const bool is_level =
      name == "rms" || name == "peak" || name.starts_with("bands.") || name.ends_with(".amplitude");
  return !is_level || value <= rising.number() * limit;
}

}  // namespace

Rule::Rule(const Setting& rule)
    : name_(rule["name"].text()),
      field_(rule["field"].text()),
      zone_(text_or_empty(rule["zone"])),
      side_(rule["above"].is_set() ? "above" : "below"),
      sign_(rule["above"].is_set() ? 1 : -1),
      limit_(rule[side_].real()),
      clear_at_(rule["clear_at"].is_set() ? rule["clear_at"].real() : limit_),
      for_ns_(to_ns(rule["for_s"].real())) {}

void Rule::read(Value record, Moment now, FieldFinder& finder, AlarmLog& out) {
  ++records_;
  const std::string_view zone = record["zone"].text();
  if (!zone_.empty() && zone != zone_) return;
  if (record["event"].text() == "leave" && record["reason"].text() == "removed") {
    return remove_alarms(
        [&](const std::string& its_zone, const Alarm&) { return its_zone == zone; }, out);
  }
  if (sign_ < 0 && !zone.empty() && is_cut_short(record)) return;
  bool has_field = false;
  const auto visit = [&](const Field& field) {
    has_field = true;
    update(zone, field, record, now, out);
  };
  const bool lacks = finder.find(record, field_, std::cref(visit));
  // Objects and peaks come and go, but a channel that is never there is mistyped.
  is_found_ |= lacks && finder.lacking_list() != "channels";
  // A field that is merely missing is in another input's records, but an element may be gone.
  std::erase_if(alarms_, [&](const auto& entry) {
    const auto& [place, alarm] = entry;
    const std::string& path = std::get<1>(place);
    if (alarm.record == records_ || !finder.find(record, path, [](const Field&) {})) return false;
    const char* reason = finder.lacking_channel()["stuck"].boolean() ? "stuck" : "absent";
    if (alarm.is_active) report("end", place, alarm.level, reason, out.record_at(now.pts_ns));
    return true;
  });
  has_found_field_ = has_found_field_ || (has_field && zone.empty());
}

void Rule::end_item(AlarmLog& out) {
  if (std::exchange(has_found_field_, false) && changed_at_record_) {
    const std::uint64_t changed_at = *std::exchange(changed_at_record_, std::nullopt);
    remove_alarms([&](const std::string& zone,
                      const Alarm& alarm) { return zone.empty() && alarm.record <= changed_at; },
                  out);
  }
}

bool Rule::take_over(Rule& old) {
  if (std::tie(name_, field_, zone_, side_) !=
      std::tie(old.name_, old.field_, old.zone_, old.side_)) {
    return false;
  }
  alarms_ = std::exchange(old.alarms_, {});
  records_ = old.records_;
  is_found_ = old.is_found_;
  has_judged_ = old.has_judged_;
  changed_at_record_ = records_;
  return true;
}

void Rule::pass_time(Moment now, AlarmLog& out) {
  for (auto& [place, alarm] : alarms_) {
    if (!std::get<0>(place).empty()) start_if_due(place, alarm, now, out);
  }
}

void Rule::end_all(std::string_view reason, AlarmLog& out) {
  for (const auto& [place, alarm] : std::exchange(alarms_, {})) {
    if (alarm.is_active) report("end", place, alarm.level, reason, out.record());
  }
}

void Rule::warn_if_never_settled(const std::string& source) const {
  if (has_judged_ || !has_doubted_) return;
  log(LogLevel::warn, "source \"", source, "\": rule \"", name_,
      "\" was past its limit, but the input ended before its filters had settled");
}

void Rule::warn_if_lost(const std::string& source, std::uint64_t after_records) {
  if (records_ < after_records || std::exchange(is_found_, true)) return;
  log(LogLevel::warn, "source \"", source, "\": rule \"", name_, "\" finds no number at ", field_,
      zone_.empty() ? "" : concat(" in the zone \"", zone_, '"'));
}

void Rule::update(std::string_view zone, const Field& field, Value record, Moment now,
                  AlarmLog& out) {
  const Level level{field.value.number(), field.value.type() == ValueType::real32};
  const bool is_known = field.value.is_number() && std::isfinite(level.value);
  is_found_ |= field.value.is_number() || !field.value;
  const bool is_past = is_known && level.exceeds(limit_, sign_);
  auto entry = alarms_.find(std::tuple(zone, field.path));
  const bool is_active = entry != alarms_.end() && entry->second.is_active;
  const bool is_doubted = is_known && is_in_doubt(record, field, is_active ? clear_at_ : limit_);
  has_judged_ |= is_known && !is_doubted;
  has_doubted_ |= is_past && is_doubted;
  if (entry == alarms_.end()) {
    if (!is_past || is_doubted) return;
    entry = alarms_.emplace(Place(zone, field.path), Alarm{.since_ns = now.data_ns}).first;
  }
  Alarm& alarm = entry->second;
  alarm.record = records_;
  const std::int64_t passed_ns = now.data_ns - std::exchange(alarm.seen_ns, now.data_ns);
  if (is_doubted) {
    // It starts and ends nothing, and the wait of `for_s` stands still.
    alarm.since_ns += passed_ns;
    return;
  }
  if (is_known) alarm.level = level;

  if (is_active) {
    if (!is_known) return;
    if (level.exceeds(clear_at_, sign_)) {
      alarm.held = 0;
      return;
    }
    const auto reason = why_over(alarm, field.of_channel);
    if (!reason) return;
    report("end", entry->first, level, *reason, out.record_at(now.pts_ns));
    alarms_.erase(entry);
  } else if (!is_past) {
    alarms_.erase(entry);
  } else {
    start_if_due(entry->first, alarm, now, out);
  }
}

std::optional<std::string_view> Rule::why_over(Alarm& alarm, Value channel) const {
  if (channel["stuck"].boolean()) return "stuck";
  // A level also falls in the record in which the sensor sticks. If it has, `held` grows.
  const std::int64_t held = channel["held"].integer();
  if (held > std::exchange(alarm.held, held) && sign_ > 0) return std::nullopt;
  return "cleared";
}

template <class Test>
void Rule::remove_alarms(Test is_gone, AlarmLog& out) {
  std::erase_if(alarms_, [&](const auto& entry) {
    const auto& [place, alarm] = entry;
    if (!is_gone(std::get<0>(place), alarm)) return false;
    if (alarm.is_active) report("end", place, alarm.level, "removed", out.record());
    return true;
  });
}

void Rule::start_if_due(const Place& place, Alarm& alarm, Moment now, AlarmLog& out) const {
  if (alarm.is_active || now.data_ns - alarm.since_ns < for_ns_) return;
  alarm.is_active = true;
  report("start", place, alarm.level, side_, out.record_at(now.pts_ns));
}

void Rule::report(std::string_view event, const Place& place, Level level, std::string_view reason,
                  DataWriter& data) const {
  const auto& [zone, path] = place;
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

}  // namespace penstock
