#include "plugins/sinks/history/schema.hpp"

#include <stdexcept>

#include "pipeline/api/log.hpp"

namespace penstock::history {
namespace {

constexpr StoreFormat kFormat{
    .name = "a history",
    .application_id = 0x5053'4849,  // "PSHI"
    .version = 1,
};

// Events that agree in all that is commonly asked for share a row of `kinds`. A search picks kinds
// and then needs one index, however many fields it names. The triggers keep `counts` equal to what
// `events` holds, and delete all that belongs to an event with it. A clip belongs to its
// announcement, and names its events by id since it may arrive before them.
constexpr const char* kSchema = R"(
CREATE TABLE kinds (
  kind INTEGER PRIMARY KEY, source TEXT NOT NULL, pipeline TEXT NOT NULL, stage TEXT NOT NULL,
  labels TEXT NOT NULL, event TEXT NOT NULL, line TEXT NOT NULL, zone TEXT NOT NULL,
  rule TEXT NOT NULL, direction TEXT NOT NULL, label TEXT NOT NULL, reason TEXT NOT NULL,
  state TEXT NOT NULL,
  UNIQUE (source, pipeline, stage, labels, event, line, zone, rule, direction, label, reason,
          state));
CREATE TABLE events (
  number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, kind INTEGER NOT NULL,
  time_us INTEGER NOT NULL, stored_us INTEGER NOT NULL, record TEXT NOT NULL);
CREATE INDEX events_by_time ON events (time_us, number, kind);
CREATE INDEX events_by_kind ON events (kind, time_us);
CREATE INDEX events_by_age ON events (stored_us);
CREATE TABLE pictures (number INTEGER PRIMARY KEY, jpeg BLOB NOT NULL);
CREATE TABLE clips (number INTEGER PRIMARY KEY, source TEXT NOT NULL, path TEXT NOT NULL);
CREATE TABLE links (
  clip INTEGER NOT NULL, id TEXT NOT NULL, PRIMARY KEY (clip, id)) WITHOUT ROWID;
CREATE INDEX links_by_id ON links (id);
CREATE TABLE counts (
  span_s INTEGER NOT NULL, start_s INTEGER NOT NULL, kind INTEGER NOT NULL, count INTEGER NOT NULL,
  PRIMARY KEY (span_s, start_s, kind)) WITHOUT ROWID;

CREATE TRIGGER event_added AFTER INSERT ON events BEGIN
  INSERT INTO counts VALUES
    (3600, new.time_us / 3600000000 * 3600, new.kind, 1),
    (900, new.time_us / 900000000 * 900, new.kind, 1),
    (60, new.time_us / 60000000 * 60, new.kind, 1)
    ON CONFLICT DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER event_deleted AFTER DELETE ON events BEGIN
  UPDATE counts SET count = count - 1
    WHERE span_s = 3600 AND start_s = old.time_us / 3600000000 * 3600 AND kind = old.kind;
  UPDATE counts SET count = count - 1
    WHERE span_s = 900 AND start_s = old.time_us / 900000000 * 900 AND kind = old.kind;
  UPDATE counts SET count = count - 1
    WHERE span_s = 60 AND start_s = old.time_us / 60000000 * 60 AND kind = old.kind;
  DELETE FROM pictures WHERE number = old.number;
  DELETE FROM clips WHERE number = old.number;
  DELETE FROM links WHERE clip = old.number;
  DELETE FROM kinds
    WHERE kind = old.kind AND NOT EXISTS (SELECT 1 FROM events WHERE kind = old.kind);
END;
CREATE TRIGGER count_emptied AFTER UPDATE ON counts WHEN new.count = 0 BEGIN
  DELETE FROM counts WHERE span_s = new.span_s AND start_s = new.start_s AND kind = new.kind;
END;
)";

void append_escaped(std::string& line, std::string_view text) {
  for (const char letter : text) {
    if (letter == '\n' || letter == '=' || letter == '%') {
      line += letter == '\n' ? "%0A" : letter == '=' ? "%3D" : "%25";
    } else {
      line += letter;
    }
  }
}

}  // namespace

std::string label_line(std::string_view name, std::string_view value) {
  std::string line;
  append_escaped(line, name);
  line += '=';
  append_escaped(line, value);
  return line + '\n';
}

bool has_schema(Database& database) {
  return database.has_schema(kFormat);
}

void prepare_schema(Database& database) {
  const bool is_new = !has_schema(database);
  if (is_new) {
    database.execute(
        concat("PRAGMA page_size = ", kPageBytes, "; PRAGMA auto_vacuum = INCREMENTAL"));
  }
  // With a write-ahead log, readers and the writer do not wait for each other.
  database.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
  if (!is_new) return;
  database.execute("BEGIN IMMEDIATE");
  if (!has_schema(database)) {
    database.execute(concat(kSchema, kFormat.marks()));
  }
  database.execute("COMMIT");
}

}  // namespace penstock::history
