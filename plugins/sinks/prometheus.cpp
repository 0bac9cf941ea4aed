#include <glib.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <tuple>
#include <unordered_map>

#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/field_path.hpp"

namespace penstock {
namespace {

/// Of values, and again of events, for one source.
constexpr std::size_t kMaxSeries = 8192;
/// A glob brings ever new sources. Past this, those that nobody has asked about lately are let go.
constexpr std::size_t kMaxSources = 8192;

/// What is kept of one source's records. Fields are looked up at a scrape, since records are many.
struct Ledger {
  /// Stage, name, event, direction and label.
  using Event = std::array<std::string, 5>;
  using Counts = std::map<Event, std::uint64_t>;
  /// Stage and rule.
  using Rule = std::array<std::string, 2>;
  /// Stage and zone, which is empty for records that have none.
  using Origin = std::tuple<std::string, std::string>;
  /// Zone and path.
  using Alarm = std::array<std::string, 2>;

  std::map<Origin, std::vector<std::byte>, std::less<>> latest;  ///< `data`.
  Counts events;
  std::map<Rule, std::set<Alarm>> alarms;  ///< Those that have started and not ended.
  std::uint64_t last_use = 0;
  bool has_warned = false;
};

void warn_of_limit(Ledger& ledger, const SourceInfo& source) {
  if (std::exchange(ledger.has_warned, true)) return;
  log(LogLevel::warn, "source \"", source.name, "\": a prometheus sink leaves out the series past ",
      kMaxSeries);
}

/// A model's labels may have bytes that are not UTF-8. They become U+FFFD, so that a series has the
/// same label as its records in JSON; the scrape itself would write them as `\xNN`.
std::string as_utf8(const std::string& text) {
  const std::unique_ptr<gchar, decltype(&g_free)> valid(
      g_utf8_make_valid(text.c_str(), std::ssize(text)), g_free);
  return valid.get();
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

/// A source that comes back must not show what it measured before. A zone's values stay true, since
/// everything leaves it when the source goes, and only the next event would bring them back.
void forget_values(Ledger& ledger) {
  std::erase_if(ledger.latest, [](const auto& entry) { return std::get<1>(entry.first).empty(); });
}

/// A reload may have taken a stage or a zone away from a source that goes on.
void forget_removed(Ledger& ledger, std::span<const StageInfo> stages) {
  const auto is_gone = [&](const std::string& name, const std::string& zone) {
    const auto stage = std::ranges::find(stages, name, &StageInfo::name);
    if (stage == stages.end()) return name != kHealthStage;
    const std::optional<Figures>& figures = stage->outline.figures;
    return figures && !zone.empty() &&
           std::ranges::count(figures->zones, zone, &Figures::Zone::name) == 0;
  };
  std::erase_if(ledger.latest, [&](const auto& entry) { return std::apply(is_gone, entry.first); });
  std::erase_if(ledger.alarms, [&](const auto& entry) { return is_gone(entry.first[0], ""); });
}

/// A sink shares these with the one that replaces it, so alarms and counts outlast a reload.
struct Books {
  static std::shared_ptr<Books> of(const SinkHost& host) {
    static std::mutex all_mutex;
    static std::map<std::pair<std::string, std::string>, std::weak_ptr<Books>> all;
    const std::scoped_lock lock(all_mutex);
    std::erase_if(all, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<Books>& known = all[{host.state_dir(), host.name()}];
    std::shared_ptr<Books> books = known.lock();
    if (!books) known = books = std::make_shared<Books>();
    return books;
  }

  std::mutex mutex;
  std::unordered_map<std::uint64_t, Ledger> ledgers;  ///< By `SourceInfo::instance`.
  std::uint64_t uses = 0;
  int sinks = 0;  ///< That have opened and not closed.
};

class PrometheusSink final : public Sink, public GivesMeasures {
 public:
  explicit PrometheusSink(const Setting& params) {
    for (const Setting& field : params["fields"].list()) fields_.push_back(field.text());
  }

  PrometheusSink(const PrometheusSink&) = delete;
  PrometheusSink& operator=(const PrometheusSink&) = delete;
  ~PrometheusSink() override { close(); }

  void open(SinkHost& host) override {
    books_ = Books::of(host);
    const std::scoped_lock lock(books_->mutex);
    ++books_->sinks;
    is_open_ = true;
  }

  /// One that is added again later has missed records, and must not take up what this one knew.
  void close() override {
    const std::scoped_lock lock(books_->mutex);
    if (std::exchange(is_open_, false) && --books_->sinks == 0) books_->ledgers.clear();
  }

  std::size_t write(std::span<const Record> records) override {
    const std::scoped_lock lock(books_->mutex);
    for (const Record& record : records) {
      Ledger& ledger = ledger_of(*record.source);
      if (record.data["event"]) count_event(ledger, record);
      if (const Value state = record.data["state"];
          record.stage == kHealthStage && state && state.text() != "up") {
        forget_values(ledger);
      }
      if (fields_.empty()) continue;
      const std::tuple origin(record.stage, record.data["zone"].text());
      auto latest = ledger.latest.find(origin);
      if (latest == ledger.latest.end()) {
        latest = ledger.latest.try_emplace(Ledger::Origin(origin)).first;
      }
      const std::span<const std::byte> bytes = record.data.bytes();
      latest->second.assign(bytes.begin(), bytes.end());
    }
    return records.size();
  }

  /// Its counts stay, but values are shown only while a source is up, and a record may be large.
  void end_source(const SourceInfo& source) override {
    const std::scoped_lock lock(books_->mutex);
    const auto ended = books_->ledgers.find(source.instance);
    if (ended != books_->ledgers.end()) ended->second.latest.clear();
  }

  void measure(const SourceInfo& source, std::vector<Measure>& measures) override {
    const std::scoped_lock lock(books_->mutex);
    const CurrentStages::List stages = source.stages.get();
    if (!books_->ledgers.contains(source.instance)) return add_events({}, *stages, measures);
    Ledger& ledger = ledger_of(source);
    forget_removed(ledger, *stages);
    if (!add_values(ledger, measures)) warn_of_limit(ledger, source);
    add_events(ledger.events, *stages, measures);
    for (const auto& [rule, active] : ledger.alarms) {
      measures.push_back({Measure::Kind::trigger_active,
                          {{"stage", rule[0]}, {"name", rule[1]}},
                          active.empty() ? 0.0 : 1.0});
    }
  }

 private:
  Ledger& ledger_of(const SourceInfo& source) {
    if (books_->ledgers.size() == kMaxSources && !books_->ledgers.contains(source.instance)) {
      books_->ledgers.erase(std::ranges::min_element(
          books_->ledgers, {}, [](const auto& entry) { return entry.second.last_use; }));
    }
    Ledger& ledger = books_->ledgers[source.instance];
    ledger.last_use = ++books_->uses;
    return ledger;
  }

  /// False if there were too many.
  bool add_values(const Ledger& ledger, std::vector<Measure>& measures) {
    std::size_t found = 0;
    for (const auto& latest : ledger.latest) {
      const std::string& stage = std::get<0>(latest.first);
      const std::string& zone = std::get<1>(latest.first);
      const auto add = [&](const Field& field) {
        const double value = field.value.number();
        if (!field.value.is_number() || !std::isfinite(value) || ++found > kMaxSeries) return;
        measures.push_back({Measure::Kind::value,
                            {{"stage", stage},
                             {"field", std::string(field.name)},
                             {"channel", zone.empty() ? std::string(field.channel) : zone}},
                            value});
      };
      for (const std::string& path : fields_) finder_.find(Value(latest.second.data()), path, add);
    }
    return found <= kMaxSeries;
  }

  std::vector<std::string> fields_;
  bool is_open_ = false;

  std::shared_ptr<Books> books_ = std::make_shared<Books>();
  FieldFinder finder_;  ///< Under the lock of `books_`.
};

}  // namespace

void add_prometheus(Registry& registry) {
  registry.add(SinkType{
      .name = "prometheus",
      .help = "Adds fields of records to `/metrics` as gauges, and events as counters.",
      .params = {Param::list(
                     "fields", "Paths in the records' `data`, such as `channels.*.rms`.",
                     Param::text("", "").as(ParamRole::number_field).check(check_field_path))
                     .or_single()
                     .range(0, 256)},
      .make = [](const Setting& params) { return std::make_unique<PrometheusSink>(params); },
      .announces = Fields::nothing(),
  });
}

}  // namespace penstock
