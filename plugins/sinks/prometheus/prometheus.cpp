#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <unordered_map>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/field_path.hpp"
#include "plugins/sinks/prometheus/ledger.hpp"

namespace penstock {
namespace {

/// A glob brings ever new sources. Past this, those that nobody has asked about lately are let go.
constexpr std::size_t kMaxSources = 8192;
/// A scrape waits for one write for each source.
constexpr std::size_t kRecordsPerWrite = 256;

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
