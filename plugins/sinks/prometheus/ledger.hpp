#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "pipeline/api/sink.hpp"
#include "plugins/field_path.hpp"
#include "plugins/sinks/prometheus/peaks.hpp"

// The series of one source. The sink's lock guards each ledger.

namespace penstock {

/// Of values, and again of peaks and of events, for one source.
inline constexpr std::size_t kMaxSeries = 8192;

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

void warn_of_limit(Ledger& ledger, const SourceInfo& source);
void count_event(Ledger& ledger, const Record& record);
void add_events(Ledger::Counts counts, std::span<const StageInfo> stages,
                std::vector<Measure>& measures);
/// A source that comes back must not show what it measured before. A zone's values stay true, since
/// everything leaves it when the source goes, and only the next event would bring them back.
void forget_values(Ledger& ledger);
/// A reload may have taken a stage or a zone away from a source that goes on.
void forget_removed(Ledger& ledger, std::span<const StageInfo> stages);
/// For a zone's record, the zone stands in the place of the channel.
Measure gauge_of(Measure::Kind kind, const Ledger::Origin& origin, std::string_view field,
                 std::string_view channel, double value);
bool is_shown(const Field& field);
void add_peaks(Ledger& ledger, std::int64_t hold_ns, std::vector<Measure>& measures);

}  // namespace penstock
