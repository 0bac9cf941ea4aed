#include "plugins/sinks/spool/spool_file.hpp"

#include <sqlite3.h>

#include "pipeline/api/hash.hpp"
#include "pipeline/api/log.hpp"

namespace penstock::spool {
namespace {

constexpr StoreFormat kFormat{
    .name = "a spool",
    .application_id = 0x5053'4d51,  // "PSMQ"
    .version = 1,
};

// 23 letters and digits are the most that every broker must take as a client's id.
constexpr const char* kSchema = R"(
CREATE TABLE client (id TEXT NOT NULL);
CREATE TABLE messages (
  number INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload TEXT NOT NULL,
  checksum INTEGER NOT NULL);
INSERT INTO client VALUES ('penstock' || lower(hex(randomblob(7))));
)";

/// SQLite notices damage to its own structures only.
std::int64_t checksum(const Message& message) {
  return static_cast<std::int64_t>(hash_bytes(message.payload, hash_bytes(message.topic)));
}

void explain(int result, const std::string& path, const std::string& cause) {
  if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB) {
    throw SpoolDamaged(concat("the spool ", path, " is damaged (", cause, ')'));
  }
  // The wait for the lock was long enough for a process that had just been killed to be gone.
  if (result == SQLITE_BUSY) {
    throw std::runtime_error(
        concat("the spool ", path, " is in use by another process; give each its own state_dir"));
  }
}

}  // namespace

template <class Change>
void SpoolFile::transact(Change change) {
  for (;;) {
    const bool empties_log = must_empty_log_ || log_bytes_ >= log_limit_bytes_;
    try {
      if (empties_log) database_.execute("PRAGMA wal_checkpoint");
      must_empty_log_ = false;
      database_.execute("BEGIN");
      change();
      database_.execute("COMMIT");
      return;
    } catch (const std::exception&) {
      sqlite3_exec(database_.handle(), "ROLLBACK", nullptr, nullptr, nullptr);
      must_empty_log_ = true;
      // A log that cannot grow can still be written again from its start.
      if (empties_log) throw;
    }
  }
}

SpoolFile::SpoolFile(std::string path)
    : database_(std::move(path), {.role = "the spool ", .explain = explain}) {
  database_.execute("PRAGMA locking_mode = EXCLUSIVE");

  const bool is_new = !database_.has_schema(kFormat);
  if (is_new)
    database_.execute(concat("PRAGMA page_size = ", kPageBytes, "; PRAGMA auto_vacuum = 2"));
  database_.execute(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF");
  if (is_new) {
    transact([this] { database_.execute(concat(kSchema, kFormat.marks())); });
  }
  if (has_table("files")) last_of_files_ = database_.run("SELECT last FROM files");
  // SQLite's own checkpoints hide their failures, after which the log would grow without bound.
  const auto note_log = [](void* self, sqlite3*, const char*, int pages) {
    static_cast<SpoolFile*>(self)->log_bytes_ = pages * kPageBytes;
    return SQLITE_OK;
  };
  sqlite3_wal_hook(database_.handle(), note_log, this);
  database_.set_checkpoint_on_close(true);
}

std::string SpoolFile::client_id() const {
  Rows select = database_.rows("SELECT id FROM client");
  return std::string(select.next() ? select.text(0) : "");
}

bool SpoolFile::has_table(std::string_view name) const {
  return database_.run("SELECT count(*) FROM sqlite_master WHERE name = ?", name) > 0;
}

std::int64_t SpoolFile::purpose() const {
  return has_table("purpose") ? database_.run("SELECT hash FROM purpose") : 0;
}

void SpoolFile::set_purpose(std::int64_t purpose) {
  if (purpose == this->purpose()) return;
  transact([&] {
    database_.execute("CREATE TABLE IF NOT EXISTS purpose (hash INTEGER NOT NULL)");
    database_.run("REPLACE INTO purpose (rowid, hash) VALUES (1, ?)", purpose);
  });
}

std::int64_t SpoolFile::first_number() const {
  return database_.run("SELECT min(number) FROM messages");
}

std::int64_t SpoolFile::last_number() const {
  return database_.run("SELECT max(number) FROM messages");
}

std::size_t SpoolFile::size_bytes() const {
  return database_.run("PRAGMA page_count") * kPageBytes;
}

std::size_t SpoolFile::free_bytes() const {
  return database_.run("PRAGMA freelist_count") * kPageBytes;
}

std::vector<Message> SpoolFile::read(std::int64_t from, std::int64_t to, std::size_t max_count,
                                     std::size_t max_bytes) const {
  Rows select = database_.rows(
      "SELECT topic, payload, number, checksum FROM messages"
      " WHERE number BETWEEN ? AND ? ORDER BY 3",
      from, to);
  bool has_row = select.next();
  std::vector<Message> messages;
  try {
    std::size_t bytes = 0;
    for (std::int64_t number = from; messages.size() < max_count; ++number) {
      while (has_row && select.integer(2) < number) has_row = select.next();
      if (!has_row) break;
      Message message{.number = number, .is_garbled = true};
      if (select.integer(2) == number) {
        message = {std::string(select.text(0)), std::string(select.text(1)), number};
        message.is_garbled = checksum(message) != select.integer(3);
      }
      bytes += message.bytes();
      if (bytes > max_bytes && !messages.empty()) break;
      messages.push_back(std::move(message));
    }
  } catch (const SpoolDamaged&) {
    if (messages.empty()) throw;  // Otherwise the next call meets it.
  }
  return messages;
}

void SpoolFile::insert(std::span<const Message> messages, std::int64_t first_number,
                       std::int64_t last_of_files) {
  transact([&] {
    // A release that does not know this table leaves it alone.
    if (last_of_files != last_of_files_) {
      database_.execute(
          concat("CREATE TABLE IF NOT EXISTS files (last INTEGER NOT NULL);"
                 " REPLACE INTO files (rowid, last) VALUES (1, ",
                 last_of_files, ')'));
    }
    for (std::int64_t number = first_number; const Message& message : messages) {
      database_.run("INSERT INTO messages VALUES (?, ?, ?, ?)", number++, message.topic,
                    message.payload, checksum(message));
    }
  });
  last_of_files_ = last_of_files;
}

void SpoolFile::remove_up_to(std::int64_t number) {
  transact([&] { database_.run("DELETE FROM messages WHERE number <= ?", number); });
}

void SpoolFile::reserve(std::size_t bytes) {
  // Pages that one transaction takes and frees again would never be written.
  transact([&] {
    database_.execute(
        concat("DROP TABLE IF EXISTS filler; CREATE TABLE filler AS SELECT zeroblob(", bytes, ')'));
  });
  must_empty_log_ = true;
  transact([&] { database_.execute("DROP TABLE filler"); });
}

void SpoolFile::shrink(std::size_t bytes) {
  transact([&] {
    database_.execute(concat("PRAGMA incremental_vacuum(", bytes / kPageBytes + 1, ')'));
  });
}

void SpoolFile::limit_log(std::size_t bytes) {
  if (bytes == log_limit_bytes_) return;
  database_.execute(concat("PRAGMA journal_size_limit = ", 2 * bytes));
  log_limit_bytes_ = bytes;
  must_empty_log_ = true;
}

void SpoolFile::freeze() {
  database_.set_checkpoint_on_close(false);
}

}  // namespace penstock::spool
