#include <glib.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <tuple>
#include <unordered_map>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/field_path.hpp"
#include "plugins/sinks/prometheus/peaks.hpp"

namespace penstock {
namespace {

/// Of values, and again of peaks and of events, for one source.
constexpr std::size_t kMaxSeries = 8192;
/// A glob brings ever new sources. Past this, those that nobody has asked about lately are let go.
constexpr std::size_t kMaxSources = 8192;
/// A scrape waits for one write for each source.
constexpr std::size_t kRecordsPerWrite = 256;

/// What is kept of one source's records.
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
  std::map<Origin, Peaks, std::less<>> peaks;
  std::size_t peak_series = 0;           ///< Of all those.
  std::optional<std::int64_t> ended_ns;  ///< By `steady_ns`, unless a record has come since.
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
  std::erase_if(ledger.peaks, [&](const auto& entry) { return std::apply(is_gone, entry.first); });
  std::erase_if(ledger.alarms, [&](const auto& entry) { return is_gone(entry.first[0], ""); });
}

/// For a zone's record, the zone stands in the place of the channel.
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

/// The entry is made if it is missing, and its key only then.
template <class Map, class Key>
Map::mapped_type& entry_of(Map& map, const Key& key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : map[typename Map::key_type(key)];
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

  /// Takes `mutex`. A busy sink's thread would otherwise have it again before a scrape had woken.
  std::unique_lock<std::mutex> lock_in_turn() {
    const std::scoped_lock in_line(turn);
    return std::unique_lock(mutex);
  }

  std::mutex turn;
  std::mutex mutex;
  std::unordered_map<std::uint64_t, Ledger> ledgers;  ///< By `SourceInfo::instance`.
  std::uint64_t uses = 0;
  int sinks = 0;  ///< That have opened and not closed.
};

class PrometheusSink final : public Sink, public GivesMeasures {
 public:
  explicit PrometheusSink(const Setting& params) : hold_ns_(to_ns(params["peak_hold_s"].real())) {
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
    records = records.first(std::min(records.size(), kRecordsPerWrite));
    const auto lock = books_->lock_in_turn();
    for (const Record& record : records) {
      Ledger& ledger = ledger_of(*record.source);
      if (record.data["event"]) count_event(ledger, record);
      if (const Value state = record.data["state"];
          record.stage == kHealthStage && state && state.text() != "up") {
        forget_values(ledger);
      }
      if (!fields_.empty()) note_values(ledger, record);
    }
    return records.size();
  }

  /// Its counts stay, but values are shown only while a source is up, and a record may be large.
  void end_source(const SourceInfo& source) override {
    const std::scoped_lock lock(books_->mutex);
    const auto ended = books_->ledgers.find(source.instance);
    if (ended == books_->ledgers.end()) return;
    ended->second.latest.clear();
    ended->second.ended_ns = steady_ns();
  }

  /// The peaks of a source that has ended go too, since no scrape may ever ask for them.
  void tick() override {
    const std::scoped_lock lock(books_->mutex);
    const std::int64_t now_ns = steady_ns();
    for (auto& [instance, ledger] : books_->ledgers) {
      if (!ledger.ended_ns || now_ns - *ledger.ended_ns < hold_ns_) continue;
      ledger.peaks.clear();
      ledger.peak_series = 0;
    }
  }

  void measure(const SourceInfo& source, std::vector<Measure>& measures) override {
    const auto lock = books_->lock_in_turn();
    const CurrentStages::List stages = source.stages.get();
    if (!books_->ledgers.contains(source.instance)) return add_events({}, *stages, measures);
    Ledger& ledger = ledger_of(source);
    forget_removed(ledger, *stages);
    if (!add_values(ledger, measures)) warn_of_limit(ledger, source);
    add_peaks(ledger, hold_ns_, measures);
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

  void note_values(Ledger& ledger, const Record& record) {
    const std::tuple origin(record.stage, record.data["zone"].text());
    const std::span<const std::byte> bytes = record.data.bytes();
    entry_of(ledger.latest, origin).assign(bytes.begin(), bytes.end());
    ledger.ended_ns.reset();

    Peaks& peaks = entry_of(ledger.peaks, origin);
    const std::size_t others = ledger.peak_series - peaks.size();
    bool has_all = true;
    const auto add = [&](const Field& field) {
      if (is_shown(field) && !peaks.add(field, others + peaks.size() < kMaxSeries)) has_all = false;
    };
    peaks.begin_record();
    for (const std::string& path : fields_) finder_.find(record.data, path, std::cref(add));
    ledger.peak_series = others + peaks.size();
    if (!has_all) warn_of_limit(ledger, *record.source);
  }

  /// False if there were too many.
  bool add_values(const Ledger& ledger, std::vector<Measure>& measures) {
    std::size_t found = 0;
    for (const auto& latest : ledger.latest) {
      const auto add = [&](const Field& field) {
        if (!is_shown(field) || ++found > kMaxSeries) return;
        measures.push_back(gauge_of(Measure::Kind::value, latest.first, field.name, field.channel,
                                    field.value.number()));
      };
      for (const std::string& path : fields_) finder_.find(Value(latest.second.data()), path, add);
    }
    return found <= kMaxSeries;
  }

  const std::int64_t hold_ns_;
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
                     .range(0, 256),
                 Param::real(
                     "peak_hold_s",
                     "How long a field's highest and lowest values stay after their first scrape. "
                     "With several scrapers, make it longer than the interval of each.")
                     .range(0.1, 86400)
                     .preset(65.0)},
      .make = [](const Setting& params) { return std::make_unique<PrometheusSink>(params); },
      .announces = Fields::nothing(),
  });
}

}  // namespace penstock
