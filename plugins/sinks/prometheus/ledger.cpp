#include "plugins/sinks/prometheus/ledger.hpp"

#include <glib.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

/// A model's labels may have bytes that are not UTF-8. They become U+FFFD, so that a series has the
/// same label as its records in JSON; the scrape itself would write them as `\xNN`.
std::string as_utf8(const std::string& text) {
  const std::unique_ptr<gchar, decltype(&g_free)> valid(
      g_utf8_make_valid(text.c_str(), std::ssize(text)), g_free);
  return valid.get();
}

/// Adds a 0 for each event that the lines, zones and rules of `stages` can give, since Prometheus
/// sees no increase in a series' first sample. Without `classes` the labels are not known ahead, so
/// an empty one stands for them, by which the dashboards tell a new series from one that they
/// missed.
void add_expected(Ledger::Counts& counts, std::span<const StageInfo> stages) {
  for (const StageInfo& stage : stages) {
    const auto expect = [&](const std::string& name, const char* event,
                            const std::string& direction, const std::vector<std::string>& classes) {
      const auto add = [&](const std::string& label) {
        if (counts.size() >= kMaxSeries) return;
        counts.try_emplace({stage.name, as_utf8(name), event, as_utf8(direction), as_utf8(label)});
      };
      if (classes.empty()) add("");
      std::ranges::for_each(classes, add);
    };
    if (stage.type == "trigger") {
      for (const Setting& rule : stage.params["rules"].list()) {
        for (const char* event : {"start", "end"}) expect(rule["name"].text(), event, "", {});
      }
    }
    if (!stage.outline.figures) continue;
    for (const Figures::Line& line : stage.outline.figures->lines) {
      expect(line.name, "cross", line.to_left.empty() ? "to_left" : line.to_left, line.classes);
      expect(line.name, "cross", line.to_right.empty() ? "to_right" : line.to_right, line.classes);
    }
    for (const Figures::Zone& zone : stage.outline.figures->zones) {
      for (const char* event : {"enter", "leave"}) expect(zone.name, event, "", zone.classes);
    }
  }
}

}  // namespace

void warn_of_limit(Ledger& ledger, const SourceInfo& source) {
  if (std::exchange(ledger.has_warned, true)) return;
  log(LogLevel::warn, "source \"", source.name, "\": a prometheus sink leaves out the series past ",
      kMaxSeries);
}

void count_event(Ledger& ledger, const Record& record) {
  const auto text = [&](const char* key) { return as_utf8(std::string(record.data[key].text())); };
  const std::string event = text("event");
  const std::string stage(record.stage);
  const std::string rule = text("rule");
  const std::string name = record.data["rule"] ? rule : text("line") + text("zone");
  const Ledger::Event key{stage, name, event, text("direction"), text("label")};
  if (ledger.events.size() < kMaxSeries || ledger.events.contains(key)) {
    ++ledger.events[key];
  } else {
    warn_of_limit(ledger, *record.source);
  }
  if (!record.data["rule"]) return;
  std::set<Ledger::Alarm>& active = ledger.alarms[{stage, rule}];
  if (event == "start") active.insert({text("zone"), text("field")});
  if (event == "end") active.erase({text("zone"), text("field")});
  if (active.empty() && text("reason") == "removed") ledger.alarms.erase({stage, rule});
}

void add_events(Ledger::Counts counts, std::span<const StageInfo> stages,
                std::vector<Measure>& measures) {
  add_expected(counts, stages);
  for (const auto& [key, count] : counts) {
    const auto& [stage, name, event, direction, label] = key;
    measures.push_back({Measure::Kind::events_total,
                        {{"stage", stage},
                         {"name", name},
                         {"event", event},
                         {"direction", direction},
                         {"label", label}},
                        static_cast<double>(count)});
  }
}

void forget_values(Ledger& ledger) {
  std::erase_if(ledger.latest, [](const auto& entry) { return std::get<1>(entry.first).empty(); });
}

void forget_removed(Ledger& ledger, std::span<const StageInfo> stages) {
  const auto is_gone = [&](const std::string& name, const std::string& zone) {
    const auto stage = std::ranges::find(stages, name, &StageInfo::name);
    if (stage == stages.end()) return name != kHealthStage;
    const std::optional<Figures>& figures = stage->outline.figures;
    return figures && !zone.empty() &&
           std::ranges::count(figures->zones, zone, &Figures::Zone::name) == 0;
  };
  std::erase_if(ledger.latest, [&](const auto& entry) { return std::apply(is_gone, entry.first); });
  std::erase_if(ledger.peaks, [&](const auto& entry) { return std::apply(is_gone, entry.first); });
  std::erase_if(ledger.alarms, [&](const auto& entry) { return is_gone(entry.first[0], ""); });
}

Measure gauge_of(Measure::Kind kind, const Ledger::Origin& origin, std::string_view field,
                 std::string_view channel, double value) {
  const auto& [stage, zone] = origin;
  return {kind,
          {{"stage", stage},
           {"field", std::string(field)},
           {"channel", zone.empty() ? std::string(channel) : zone}},
          value};
}

bool is_shown(const Field& field) {
  return field.value.is_number() && std::isfinite(field.value.number());
}

void add_peaks(Ledger& ledger, std::int64_t hold_ns, std::vector<Measure>& measures) {
  ledger.peak_series = 0;
  for (auto& entry : ledger.peaks) {
    const auto show = [&](const std::string& name, const std::string& channel, Peaks::Range range) {
      measures.push_back(
          gauge_of(Measure::Kind::value_max, entry.first, name, channel, range.high));
      measures.push_back(gauge_of(Measure::Kind::value_min, entry.first, name, channel, range.low));
    };
    entry.second.scrape(steady_ns(), hold_ns, show);
    ledger.peak_series += entry.second.size();
  }
}

}  // namespace penstock
