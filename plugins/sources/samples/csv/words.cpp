#include "plugins/sources/samples/csv/words.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "plugins/sources/samples/csv/cells.hpp"

namespace penstock::csv {
namespace {

// Each list has its words between bars.
struct Unit {
  std::string_view names;
  double factor;
};

constexpr auto kTimeUnits = std::to_array<Unit>({
    {"|s|sec|secs|second|seconds|", 1},
    {"|ms|msec|msecs|millis|millisec|millisecond|milliseconds|", 1e-3},
    // The micro sign in UTF-8 and in Latin-1, and the Greek letter.
    {"|us|usec|usecs|microsec|\u00b5s|\xb5s|\u03bcs|micros|microsecond|microseconds|", 1e-6},
    {"|ns|nsec|nsecs|nanos|nanosec|nanosecs|nanosecond|nanoseconds|", 1e-9},
    {"|ps|", 1e-12},
    {"|min|minutes|", 60},
    {"|h|hours|", 3600},
    {"|days|", 86'400},
});
constexpr auto kPrefixes = std::to_array<Unit>({{"||", 1},
                                                {"|n|", 1e-9},
                                                {"|u|\u00b5|\xb5|\u03bc|", 1e-6},
                                                {"|m|", 1e-3},
                                                {"|k|", 1e3},
                                                {"|M|", 1e6}});
constexpr auto kRateUnits = std::to_array<Unit>({
    {"|hz|sps|s/s|sa/s|samples/s|", 1},
    {"|khz|ksps|ks/s|ksa/s|", 1e3},
    {"|mhz|msps|ms/s|msa/s|", 1e6},
    {"|ghz|gsps|gs/s|gsa/s|", 1e9},
});
constexpr std::string_view kOtherUnits =
    "|sequence|v|mv|volt|volts|a|ma|g|mg|m/s|mm/s|m/s2|m/s^2|m/s\u00b2|m/s\xb2|mm|pa|kpa|bar|n|db|"
    "rpm|counts|\u00b0c|\xb0\x63|%|";
constexpr std::string_view kTimeNames =
    "|time|timestamp|time stamp|datetime|date time|elapsed|elapsed time|x value|zeit|temps|tiempo|"
    "tempo|";
constexpr std::string_view kIndexNames =
    "||index|idx|i|n|no|no.|nr|nr.|number|id|row|x|seq|sequence|count|counter|point|sample|samples|"
    "sample number|sample no|sample index|sample count|scan|unnamed: 0|";
constexpr std::string_view kKeyNames =
    "|sensor|channel|chan|ch|device|node|station|probe|axis|tag|topic|metric|variable|parameter|"
    "signal|field|measurement|";
constexpr std::string_view kRateKeys =
    "|sample rate|samplerate|sampling rate|sample frequency|sampling frequency|rate|fs|";
constexpr std::string_view kStepKeys =
    "|delta x|delta t|dt|increment|xinc|sample interval|sampling interval|sample period|"
    "sampling period|time step|";

bool is_among(std::string_view word, std::string_view list) {
  return word.find('|') == std::string_view::npos &&
         list.find(std::string("|").append(word).append("|")) != std::string_view::npos;
}

std::optional<double> factor_of(std::string_view word, std::span<const Unit> units) {
  for (const Unit& unit : units) {
    if (is_among(word, unit.names)) return unit.factor;
  }
  return std::nullopt;
}

/// In lower case.
std::vector<std::string> words_in(std::string_view text, std::string_view breaks) {
  std::vector<std::string> words(1);
  for (const char letter : text) {
    if (breaks.find(letter) == std::string_view::npos) {
      words.back() += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | 0x20) : letter;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

std::string joined(std::span<const std::string> words) {
  std::string text;
  for (const std::string& word : words) text.append(text.empty() ? "" : " ").append(word);
  return text;
}

/// The unit that is joined to a word for a time, as in `timeus` or `elapsedmillis`.
std::optional<double> joined_unit(std::string_view word, std::string_view cell) {
  if (is_among(word, "|tms|tus|tns|")) return factor_of(word.substr(1), kTimeUnits);
  // `timeS` has a unit, but `times` and `TIMES` are plurals.
  const bool is_plural = !cell.ends_with('S') || std::ranges::none_of(cell, [](char letter) {
    return letter >= 'a' && letter <= 'z';
  });
  for (const std::string_view stem : {"time", "stamp", "elapsed", "epoch", "unix", "zeit"}) {
    const std::size_t at = word.rfind(stem);
    if (at == std::string_view::npos) continue;
    const std::string_view rest = word.substr(at + stem.size());
    if (rest == "s" && is_plural) continue;
    if (const auto unit_s = factor_of(rest, kTimeUnits)) return unit_s;
  }
  return std::nullopt;
}

/// From a key, a number, and perhaps a unit before or behind the number.
std::optional<double> rate_in(std::string_view setting) {
  std::vector<std::string> words = words_in(setting, " \t_:=#%;()[]");
  const auto starts_number = [](const std::string& word) {
    return word[0] >= '0' && word[0] <= '9';
  };
  const auto found = std::ranges::find_if(words, starts_number);
  if (found == words.end() || found == words.begin()) return std::nullopt;
  const std::size_t digits = found->find_last_of("0123456789") + 1;
  const std::string number = found->substr(0, digits);
  std::string unit = found->substr(digits);
  // LabVIEW repeats the number for each channel.
  if (unit.empty() && found + 1 != words.end() && found[1] != number) unit = found[1];
  words.erase(found, words.end());
  if (factor_of(words.back(), kRateUnits) || factor_of(words.back(), kTimeUnits)) {
    unit = words.back();
    words.pop_back();
  }

  const bool is_rate = is_among(joined(words), kRateKeys);
  if (!is_rate && !is_among(joined(words), kStepKeys)) return std::nullopt;
  const std::optional<double> value = number_in(number);
  const std::optional<double> factor = unit.empty() ? 1
                                       : is_rate    ? factor_of(unit, kRateUnits)
                                                    : factor_of(unit, kTimeUnits);
  if (!value || !factor || may_have_thousands(number)) return std::nullopt;
  const double rate_hz = is_rate ? *value * *factor : 1 / (*value * *factor);
  return std::isnormal(rate_hz) ? std::optional(rate_hz) : std::nullopt;
}

}  // namespace

Label::Label(std::string_view cell) {
  const std::size_t bracket = std::min(cell.find_first_of("(["), cell.size());
  const std::vector<std::string> words = words_in(cell.substr(0, bracket), " _#%");
  name = joined(words);
  unit = joined(words_in(cell.substr(bracket), " ()[]"));
  unit_s = factor_of(is_among(unit, "|d|day|") ? "days" : unit, kTimeUnits);
  if (!unit.empty()) return;
  // The `s` of `m/s` or `mm_s` is no unit of time, but that of `t/s` is.
  const std::vector<std::string> parts = words_in(name, " /");
  if (!parts.empty()) unit_s = joined_unit(parts.back(), cell);
  if (parts.size() > 1 && parts.front() != "t" && !may_be_time()) return;
  for (const std::string& word : parts) {
    if (!unit_s) unit_s = factor_of(word, kTimeUnits);
  }
}

bool Label::is_time() const {
  return is_among(name, kTimeNames);
}

bool Label::may_be_time() const {
  if (unit_s || (unit.empty() && name == "t")) return true;
  return std::ranges::any_of(words_in(name, " /.-"), [](const std::string& word) {
    return is_among(word, kTimeNames) || is_among(word, "|epoch|unix|uptime|ts|");
  });
}

bool Label::is_ambiguous() const {
  return (unit.empty() || !unit_s) && is_among(name, "|t|ts|s|h|ps|min|days|t min|tms|tus|tns|");
}

std::optional<double> Label::unit_of_fraction(const Label& other) const {
  const auto [mine, theirs] = std::ranges::mismatch(name, other.name);
  // The two names differ in nothing but their units.
  const auto shared = static_cast<std::size_t>(mine - name.begin());
  if (factor_of(name.substr(shared), kTimeUnits) != 1) return std::nullopt;
  const auto fraction_s = factor_of(std::string(theirs, other.name.end()), kTimeUnits);
  return fraction_s && *fraction_s < 1 ? fraction_s : std::nullopt;
}

bool Label::may_be_index() const {
  return is_among(name, kIndexNames);
}

bool Label::may_be_key() const {
  return is_key() || is_among(name, kKeyNames) || is_among(name, "|id|name|key|");
}

bool Label::is_key() const {
  return std::ranges::any_of(
      std::array<std::string_view, 4>{" id", "id", " name", "name"}, [&](auto end) {
        return name.ends_with(end) && is_among(name.substr(0, name.size() - end.size()), kKeyNames);
      });
}

bool Label::is_part_of_date() const {
  return is_among(name, "|date|year|month|day|hour|minute|");
}

bool Label::is_unit() const {
  return name.empty()
             ? !unit.empty()
             : unit.empty() && (factor_of(name, kTimeUnits) || is_among(name, kOtherUnits));
}

bool is_measure(std::string_view unit) {
  const std::string word = joined(words_in(unit, " "));
  return factor_of(word, kTimeUnits) || is_among(word, kOtherUnits) ||
         is_among(word, "|hz|khz|w|mw|kw|kv|kg|m|hpa|mbar|psi|nm|dba|dbm|ppm|\u00b0|\u00b0f|%rh|");
}

std::optional<double> unit_ratio(std::string_view unit, std::string_view base) {
  if (unit == base) return 1;
  const auto [mine, theirs] = std::mismatch(unit.rbegin(), unit.rend(), base.rbegin(), base.rend());
  const auto from = factor_of({unit.begin(), mine.base()}, kPrefixes);
  const auto to = factor_of({base.begin(), theirs.base()}, kPrefixes);
  return from && to && mine != unit.rbegin() ? std::optional(*from / *to) : std::nullopt;
}

std::optional<double> stated_rate_hz(const TableHead& table) {
  for (std::size_t at = 0; at < table.rows.size(); ++at) {
    const HeadRow& row = table.rows[at];
    if (at >= table.first && !row.has_key) continue;
    // The setting ends at an empty cell, since some instruments put the table beside it.
    const std::span cells(row.cells.begin(), std::ranges::find(row.cells, ""));
    if (const auto rate_hz = rate_in(joined(cells))) return rate_hz;
    // Others put the number below its name.
    for (std::size_t column = 0; at + 1 < table.first && column < row.cells.size(); ++column) {
      if (!table.rows[at + 1].has_value(column)) continue;
      const auto rate_hz = rate_in(row.cells[column] + ' ' + table.rows[at + 1].cells[column]);
      if (rate_hz) return rate_hz;
    }
  }
  return std::nullopt;
}

}  // namespace penstock::csv
