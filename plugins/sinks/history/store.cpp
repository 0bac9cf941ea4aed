#include "plugins/sinks/history/store.hpp"

#include <sqlite3.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sinks/history/kept.hpp"
#include "plugins/sinks/history/schema.hpp"

namespace penstock::history {
namespace {

constexpr std::int64_t kAnyTime = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t kMaxDeletedAtOnce = 256;
/// For the pages that a transaction splits.
constexpr std::int64_t kSpareBytes = 16 * kPageBytes;
constexpr std::int64_t kTidyNs = kNsPerSecond / 20;

std::int64_t wall_us() {
  return wall_ns() / 1000;
}

/// A query has no types, so a field is kept as it would be spelt there.
std::string spelling_of(Value value) {
  if (value.type() == ValueType::boolean) return value.boolean() ? "true" : "false";
  if (value.type() == ValueType::integer) return std::to_string(value.integer());
  return value.is_number() ? concat(value.number()) : std::string(value.text());
}

}  // namespace

std::int64_t Limits::log_bytes() const {
  return std::min<std::int64_t>(max_bytes / 4, 128 << 20);
}

std::int64_t Entry::bytes() const {
  // Pages may be half empty, and a kind, counts and links repeat parts of the record.
  return 512 + 4 * std::ssize(json) + (jpeg.empty() ? 0 : std::ssize(jpeg) + kPageBytes);
}

Store::Store(std::string path, Limits limits, ReadGate& gate)
    : database_(std::move(path), {.role = kRole}), limits_(limits), gate_(gate) {
  prepare_schema(database_);
  // Where it is on by default, deleting a picture would write as much as storing it did.
  database_.execute(
      concat("PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY; ",
             "PRAGMA cache_size = -16384; PRAGMA journal_size_limit = ", limits_.log_bytes() / 2));
  // This takes the place of SQLite's own checkpoints.
  sqlite3_wal_hook(
      database_.handle(),
      [](void* pages, sqlite3* /*database*/, const char* /*name*/, int count) {
        *static_cast<int*>(pages) = count;
        return SQLITE_OK;
      },
      &log_pages_);
  database_.set_checkpoint_on_close(true);
  // SQLite opens a file that cannot be written, and says so only now.
  database_.execute("BEGIN IMMEDIATE; COMMIT");
}

Store::~Store() {
  gate_.set_open(true);
}

bool Store::has(const std::string& id) {
  return database_.run("SELECT 1 FROM events WHERE id = ?", id) != 0;
}

bool Store::has_moved() const {
  int moved = 0;
  sqlite3_file_control(database_.handle(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  return moved != 0;
}

void Store::add(std::span<const Entry> entries) {
  std::int64_t needed_bytes = kSpareBytes;
  for (const Entry& entry : entries) needed_bytes += entry.bytes();
  // What a lowered limit leaves over is for `tidy`, or this call could take minutes.
  const std::int64_t limit_bytes = std::max(file_limit_bytes(), used_bytes());
  while (used_bytes() + needed_bytes > limit_bytes && delete_oldest(kAnyTime)) {
  }
  database_.run("BEGIN IMMEDIATE");
  for (const Entry& entry : entries) insert(entry);
  commit();
}

void Store::insert(const Entry& entry) {
  if (has(entry.id)) return;
  const Record& record = *entry.record;
  database_.run("INSERT INTO events (id, kind, time_us, stored_us, record) VALUES (?, ?, ?, ?, ?)",
                entry.id, kind_of(record), std::max<std::int64_t>(record.time_ns / 1000, 0),
                wall_us(), entry.json);
  const std::int64_t number = sqlite3_last_insert_rowid(database_.handle());
  if (!entry.jpeg.empty()) {
    database_.run("INSERT INTO pictures VALUES (?, ?)", number, Blob{entry.jpeg});
  }
  if (!announces_clip(record)) return;
  database_.run("INSERT INTO clips VALUES (?, ?, ?)", number, record.source->name,
                record.data["path"].text());
  for (const Value id : record.data["event_ids"]) {
    database_.run("INSERT OR IGNORE INTO links VALUES (?, ?)", number, id.text());
  }
}

std::int64_t Store::kind_of(const Record& record) {
  const SourceInfo& source = *record.source;
  std::string labels = "\n";
  for (const auto& [name, value] : source.labels) labels += label_line(name, value);
  std::array<std::string, kKindFields.size()> fields;
  std::vector<Argument> columns{source.name, source.pipeline, record.stage, labels};
  for (std::size_t i = 0; i < fields.size(); ++i) {
    fields.at(i) = spelling_of(record.data[kKindFields.at(i)]);
    columns.emplace_back(fields.at(i));
  }
  if (Rows known = database_.query(
          "SELECT kind FROM kinds WHERE (source, pipeline, stage, labels, event, line, zone, rule, "
          "direction, label, reason, state) = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
          columns);
      known.next()) {
    return known.integer(0);
  }
  database_.query("INSERT INTO kinds VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", columns)
      .next();
  return sqlite3_last_insert_rowid(database_.handle());
}

bool Store::delete_oldest(std::int64_t before_us) {
  std::vector<std::int64_t> numbers;
  {
    Rows oldest = database_.rows(
        "SELECT number, length(record) + coalesce(length(jpeg), 0) "
        "FROM events LEFT JOIN pictures USING (number) "
        "WHERE stored_us < ? ORDER BY stored_us LIMIT ?",
        before_us, kMaxDeletedAtOnce);
    // Each may change a page of its own in several indexes.
    for (std::int64_t bytes = 0; bytes < limits_.change_bytes() && oldest.next();) {
      numbers.push_back(oldest.integer(0));
      bytes += oldest.integer(1) + 2 * kPageBytes;
    }
  }
  if (numbers.empty()) return false;
  database_.run("BEGIN IMMEDIATE");
  for (const std::int64_t number : numbers) {
    database_.run("DELETE FROM events WHERE number = ?", number);
  }
  commit();
  return true;
}

void Store::tidy() {
  empty_log();
  for (const std::int64_t end_ns = steady_ns() + kTidyNs; steady_ns() < end_ns;) {
    const bool is_over = used_bytes() > file_limit_bytes();
    if (delete_oldest(is_over ? kAnyTime : wall_us() - limits_.keep_us)) continue;
    // Free pages are used again, so the file needs to shrink only when the limit was lowered.
    const std::int64_t excess =
        database_.run("PRAGMA page_count") - file_limit_bytes() / kPageBytes;
    if (excess <= 0 || database_.run("PRAGMA freelist_count") == 0) return;
    const std::int64_t step = std::min<std::int64_t>(limits_.change_bytes() / kPageBytes / 2, 1024);
    database_.run("BEGIN IMMEDIATE");
    database_.execute(concat("PRAGMA incremental_vacuum(", std::min(excess, step), ')'));
    commit();
    // The file is cut only by a checkpoint.
    if (excess <= step) database_.execute("PRAGMA wal_checkpoint");
  }
}

std::int64_t Store::used_bytes() {
  return (database_.run("PRAGMA page_count") - database_.run("PRAGMA freelist_count")) * kPageBytes;
}

void Store::commit() {
  database_.run("COMMIT");
  empty_log();
}

void Store::empty_log() {
  const std::int64_t bytes = log_pages_ * kPageBytes;
  if (bytes < limits_.log_bytes() / 4) return;
  if (!database_.try_checkpoint()) return gate_.set_open(bytes < limits_.log_bytes() / 2);
  log_pages_ = 0;
  gate_.set_open(true);
}

}  // namespace penstock::history
