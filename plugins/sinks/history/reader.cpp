#include "plugins/sinks/history/reader.hpp"

#include <sqlite3.h>

#include <algorithm>
#include <stdexcept>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sinks/history/schema.hpp"
#include "plugins/sinks/history/tally.hpp"
#include "plugins/sinks/history/walk.hpp"
#include "plugins/sources/records/json_data.hpp"

namespace penstock::history {
namespace {

using Condition = KeepsHistory::Condition;

/// The write-ahead log grows for as long as a read lasts.
constexpr std::int64_t kLongestReadNs = 10 * kNsPerSecond;
/// How many records one page parses in search of a field that has no index.
constexpr std::size_t kMaxParsed = 2000;
/// A page ends with the record that takes it past this.
constexpr std::size_t kMaxPageBytes = 16 << 20;
constexpr std::string_view kData = "data.";
constexpr std::string_view kLabels = "labels.";

bool is_origin(std::string_view name) {
  return name == "pipeline" || name == "source" || name == "stage";
}

bool is_kind_field(std::string_view name) {
  return std::ranges::count(kKindFields, name) > 0;
}

/// Such as `, data.event, data.line`.
std::string kind_fields(std::string_view prefix) {
  std::string list;
  for (const std::string_view field : kKindFields) list += concat(", ", prefix, field);
  return list;
}

/// A filter's conditions, divided into a test of `kinds` and those that only a record can answer.
/// Only names from the schema get into the SQL; all else is bound.
struct Search {
  explicit Search(const KeepsHistory::Filter& filter) {
    if (filter.skips_health) {
      sql += " AND stage <> ?";
      texts.emplace_back(kHealthStage);
    }
    for (const Condition& condition : filter.conditions) {
      if (!add_to_sql(condition)) others.push_back(&condition);
    }
  }

  bool add_to_sql(const Condition& condition) {
    const std::string& key = condition.key;
    const bool is_label = key.starts_with(kLabels);
    // In `kinds`, an empty text stands for a missing field too.
    const bool is_field = key.starts_with(kData) && is_kind_field(key.substr(kData.size())) &&
                          std::ranges::count(condition.values, "") == 0;
    if (!is_label && !is_field && !is_origin(key)) return false;
    sql += " AND (0";
    for (const std::string& value : condition.values) {
      sql += is_label ? " OR instr(labels, ?)"
                      : concat(" OR ", key.substr(is_field ? kData.size() : 0), " = ?");
      texts.push_back(is_label ? '\n' + label_line(key.substr(kLabels.size()), value) : value);
    }
    sql += ')';
    return true;
  }

  std::vector<Argument> arguments() const { return {texts.begin(), texts.end()}; }

  std::string sql = "1";
  std::vector<std::string> texts;
  std::vector<const Condition*> others;
};

}  // namespace

Reader::Reader(std::string path)
    : database_(std::move(path), {.role = kRole, .is_read_only = true}),
      deadline_ns_(steady_ns() + kLongestReadNs) {
  constexpr int kStepsBetweenLooks = 10'000;
  sqlite3_progress_handler(
      database_.handle(), kStepsBetweenLooks,
      [](void* deadline) -> int { return steady_ns() > *static_cast<std::int64_t*>(deadline); },
      &deadline_ns_);
  database_.execute("PRAGMA temp_store = MEMORY; BEGIN");
  if (!has_schema(database_)) {
    throw std::runtime_error(concat("the history ", database_.path(), " has not been made yet"));
  }
}

KeepsHistory::Page Reader::events(const Filter& filter, const std::optional<Cursor>& after,
                                  bool newest_first, std::size_t limit) {
  const Search search(filter);
  const std::size_t max_looked_at = search.others.empty() ? limit : std::max(limit, kMaxParsed);
  Walk walk(database_, filter, after, newest_first);
  if (filter.conditions.size() == search.others.size()) {
    walk.add_all_kinds(filter.skips_health);
  } else {
    const std::vector<Argument> arguments = search.arguments();
    Rows kinds = database_.query("SELECT kind FROM kinds WHERE " + search.sql, arguments);
    std::vector<std::int64_t> chosen;
    while (kinds.next()) chosen.push_back(kinds.integer(0));
    walk.add_kinds(std::move(chosen));
  }

  KeepsHistory::Page page;
  DataWriter parsed;
  Cursor reached;
  for (std::size_t looked_at = 0, bytes = 0; !walk.has_ended(); ++looked_at) {
    if (page.events.size() == limit || looked_at == max_looked_at || bytes > kMaxPageBytes) {
      page.next = reached;
      break;
    }
    reached = walk.take();
    Rows event = database_.rows("SELECT id, record FROM events WHERE number = ?", reached.number);
    if (!event.next()) continue;
    const std::string_view json = event.text(1);
    if (!search.others.empty()) {
      // Quotes within a text are escaped, and `labels` holds only texts, so this is the record's
      // own last key. Parsed alone, `data` is no deeper than it was written.
      constexpr std::string_view kKey = R"(},"data":)";
      const std::string_view data =
          json.substr(std::min(json.find(kKey) + kKey.size(), json.size()));
      const auto holds = [&](const Condition* each) { return each->holds(*parsed.begin()); };
      if (!read_json(data.substr(0, data.size() - 1), parsed).empty()) continue;
      if (!std::ranges::all_of(search.others, holds)) continue;
    }
    bytes += json.size();
    page.events.push_back({std::string(event.text(0)), std::string(json)});
  }
  return page;
}

KeepsHistory::Counts Reader::counts(const Filter& filter, std::int64_t every_s,
                                    const std::vector<std::string>& by) {
  const Search search(filter);
  if (!search.others.empty()) {
    throw std::invalid_argument(concat(
        "counts cannot be filtered by this ", search.others.front()->key,
        "; they can by a value of pipeline, source, stage, labels.NAME", kind_fields(kData)));
  }
  std::string columns;
  for (const std::string& name : by) {
    if (!is_origin(name) && !is_kind_field(name)) {
      throw std::invalid_argument(
          concat(R"(parameter "by" may name pipeline, source, stage)", kind_fields("")));
    }
    columns += name + ", ";
  }

  // SQLite takes several times as long to sort by so many texts.
  std::vector<std::pair<std::vector<std::string>, std::int64_t>> found;
  const std::vector<Argument> arguments = search.arguments();
  for (Rows kinds = database_.query(
           concat("SELECT ", columns, "kind FROM kinds WHERE ", search.sql), arguments);
       kinds.next();) {
    auto& [texts, kind] = found.emplace_back(by.size(), kinds.integer(static_cast<int>(by.size())));
    for (int column = 0; std::string & text : texts) text = kinds.text(column++);
  }
  if (found.empty()) return {};
  std::ranges::sort(found);

  KeepsHistory::Counts counts;
  std::vector<Tally::Member> members;
  for (auto& [texts, kind] : found) {
    if (counts.groups.empty() || counts.groups.back() != texts)
      counts.groups.push_back(std::move(texts));
    members.push_back({kind, static_cast<std::uint32_t>(counts.groups.size() - 1)});
  }
  counts.rows = Tally(database_, members, every_s).between(filter.since_us, filter.until_us);
  return counts;
}

KeepsHistory::Media Reader::media(const std::string& id) {
  Rows event = database_.rows(
      "SELECT source, EXISTS (SELECT 1 FROM pictures WHERE number = events.number) "
      "FROM events JOIN kinds USING (kind) WHERE id = ?",
      id);
  if (!event.next()) return {};
  KeepsHistory::Media media{.is_stored = true, .has_picture = event.integer(1) != 0};
  Rows clips = database_.rows(
      "SELECT source, path FROM links JOIN clips ON number = clip WHERE id = ? "
      "ORDER BY source <> ?, number",
      id, event.text(0));
  while (clips.next()) {
    media.clips.push_back({std::string(clips.text(0)), std::string(clips.text(1))});
  }
  return media;
}

std::optional<std::string> Reader::picture(const std::string& id) {
  Rows found =
      database_.rows("SELECT jpeg FROM events JOIN pictures USING (number) WHERE id = ?", id);
  if (!found.next()) return std::nullopt;
  return std::string(found.text(0));
}

}  // namespace penstock::history
