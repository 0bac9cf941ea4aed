#include "plugins/sinks/spool/spool_file.hpp"

#include <sqlite3.h>

#include <system_error>

#include "pipeline/api/log.hpp"
#include "pipeline/api/sink.hpp"
#include "plugins/sinks/spool/hash.hpp"

namespace penstock::spool {
namespace {

constexpr std::int64_t kApplicationId = 0x5053'4d51;  // "PSMQ"
constexpr std::int64_t kVersion = 1;
/// Long enough for a process that has just been killed to be gone.
constexpr int kLockWaitMs = 2000;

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
  return static_cast<std::int64_t>(fnv1a(message.payload, fnv1a(message.topic)));
}

}  // namespace

class SpoolFile::Statement {
 public:
  Statement(const SpoolFile& file, const char* sql) : file_(file) {
    file_.check(sqlite3_prepare_v2(file.database_.get(), sql, -1, &handle_, nullptr));
  }
  Statement(const Statement&) = delete;
  Statement& operator=(const Statement&) = delete;
  ~Statement() { sqlite3_finalize(handle_); }

  /// Starts it anew. Text must last until the next start.
  template <class... Values>
  void start(const Values&... values) {
    sqlite3_reset(handle_);
    int index = 0;
    (file_.check(bind(++index, values)), ...);
  }

  /// Returns whether there is a row.
  bool step() {
    const int result = sqlite3_step(handle_);
    if (result != SQLITE_ROW && result != SQLITE_DONE) file_.check(result);
    return result == SQLITE_ROW;
  }

  std::int64_t integer(int column) { return sqlite3_column_int64(handle_, column); }
  std::string text(int column) {
    const auto* start = static_cast<const char*>(sqlite3_column_blob(handle_, column));
    return {start, start + sqlite3_column_bytes(handle_, column)};
  }

 private:
  int bind(int index, std::int64_t value) { return sqlite3_bind_int64(handle_, index, value); }
  int bind(int index, const std::string& text) {
    return sqlite3_bind_text64(handle_, index, text.data(), text.size(), nullptr, SQLITE_UTF8);
  }

  const SpoolFile& file_;
  sqlite3_stmt* handle_ = nullptr;
};

void SpoolFile::Close::operator()(sqlite3* database) const {
  sqlite3_close(database);
}

template <class Change>
void SpoolFile::transact(Change change) {
  for (;;) {
    const bool empties_log = must_empty_log_ || log_bytes_ >= log_limit_bytes_;
    try {
      if (empties_log) execute("PRAGMA wal_checkpoint");
      must_empty_log_ = false;
      execute("BEGIN");
      change();
      execute("COMMIT");
      return;
    } catch (const std::exception&) {
      sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
      must_empty_log_ = true;
      // A log that cannot grow can still be written again from its start.
      if (empties_log) throw;
    }
  }
}

SpoolFile::SpoolFile(std::string path) : path_(std::move(path)) {
  sqlite3* database = nullptr;
  const int opened = sqlite3_open(path_.c_str(), &database);
  database_.reset(database);
  check(opened);
  freeze();
  sqlite3_busy_timeout(database, kLockWaitMs);
  execute("PRAGMA locking_mode = EXCLUSIVE");

  const std::int64_t version = integer("PRAGMA user_version");
  if (version > kVersion) {
    throw std::runtime_error(concat("the spool ", path_, " is of version ", version,
                                    ", and this Penstock knows only ", kVersion,
                                    "; use a newer one, or move the file away"));
  }
  const bool is_new = integer("SELECT count(*) FROM sqlite_master") == 0;
  if (!is_new && integer("PRAGMA application_id") != kApplicationId) {
    throw std::runtime_error(path_ + " is a database, but not a spool; move it away");
  }
  if (is_new) execute(concat("PRAGMA page_size = ", kPageBytes, "; PRAGMA auto_vacuum = 2"));
  execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF");
  if (is_new) {
    transact([this] {
      execute(concat(kSchema, "PRAGMA application_id = ", kApplicationId,
                     "; PRAGMA user_version = ", kVersion));
    });
  }
  if (integer("SELECT count(*) FROM sqlite_master WHERE name = 'files'") > 0) {
    last_of_files_ = integer("SELECT last FROM files");
  }
  // SQLite's own checkpoints hide their failures, after which the log would grow without bound.
  const auto note_log = [](void* self, sqlite3*, const char*, int pages) {
    static_cast<SpoolFile*>(self)->log_bytes_ = pages * kPageBytes;
    return SQLITE_OK;
  };
  sqlite3_wal_hook(database, note_log, this);
  sqlite3_db_config(database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
}

SpoolFile::~SpoolFile() = default;

std::string SpoolFile::client_id() const {
  Statement select(*this, "SELECT id FROM client");
  return select.step() ? select.text(0) : "";
}

std::int64_t SpoolFile::first_number() const {
  return integer("SELECT min(number) FROM messages");
}

std::int64_t SpoolFile::last_number() const {
  return integer("SELECT max(number) FROM messages");
}

std::size_t SpoolFile::size_bytes() const {
  return integer("PRAGMA page_count") * kPageBytes;
}

std::size_t SpoolFile::free_bytes() const {
  return integer("PRAGMA freelist_count") * kPageBytes;
}

std::vector<Message> SpoolFile::read(std::int64_t from, std::int64_t to, std::size_t max_count,
                                     std::size_t max_bytes) const {
  Statement select(*this,
                   "SELECT topic, payload, number, checksum FROM messages"
                   " WHERE number BETWEEN ? AND ? ORDER BY 3");
  select.start(from, to);
  bool has_row = select.step();
  std::vector<Message> messages;
  try {
    std::size_t bytes = 0;
    for (std::int64_t number = from; messages.size() < max_count; ++number) {
      while (has_row && select.integer(2) < number) has_row = select.step();
      if (!has_row) break;
      Message message{.number = number, .is_garbled = true};
      if (select.integer(2) == number) {
        message = {select.text(0), select.text(1), number};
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
      execute(
          concat("CREATE TABLE IF NOT EXISTS files (last INTEGER NOT NULL);"
                 " REPLACE INTO files (rowid, last) VALUES (1, ",
                 last_of_files, ')'));
    }
    Statement insert(*this, "INSERT INTO messages VALUES (?, ?, ?, ?)");
    for (std::int64_t number = first_number; const Message& message : messages) {
      insert.start(number++, message.topic, message.payload, checksum(message));
      insert.step();
    }
  });
  last_of_files_ = last_of_files;
}

void SpoolFile::remove_up_to(std::int64_t number) {
  transact([&] { execute(concat("DELETE FROM messages WHERE number <= ", number)); });
}

void SpoolFile::reserve(std::size_t bytes) {
  // Pages that one transaction takes and frees again would never be written.
  transact([&] {
    execute(
        concat("DROP TABLE IF EXISTS filler; CREATE TABLE filler AS SELECT zeroblob(", bytes, ')'));
  });
  must_empty_log_ = true;
  transact([&] { execute("DROP TABLE filler"); });
}

void SpoolFile::shrink(std::size_t bytes) {
  transact([&] { execute(concat("PRAGMA incremental_vacuum(", bytes / kPageBytes + 1, ')')); });
}

void SpoolFile::limit_log(std::size_t bytes) {
  if (bytes == log_limit_bytes_) return;
  execute(concat("PRAGMA journal_size_limit = ", 2 * bytes));
  log_limit_bytes_ = bytes;
  must_empty_log_ = true;
}

void SpoolFile::freeze() {
  sqlite3_db_config(database_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
}

void SpoolFile::check(int result) const {
  if (result == SQLITE_OK) return;
  std::string cause = sqlite3_errmsg(database_.get());
  if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB) {
    throw SpoolDamaged(concat("the spool ", path_, " is damaged (", cause, ')'));
  }
  if (result == SQLITE_BUSY) {
    throw std::runtime_error(
        concat("the spool ", path_, " is in use by another process; give each its own state_dir"));
  }
  const int error = sqlite3_system_errno(database_.get());
  if (error != 0 && (result == SQLITE_IOERR || result == SQLITE_CANTOPEN)) {
    cause = std::generic_category().message(error);
  }
  const std::string message = concat("cannot use the spool ", path_, ": ", cause);
  if (result == SQLITE_FULL || result == SQLITE_IOERR || result == SQLITE_READONLY ||
      is_disk_trouble(error)) {
    throw SinkWaits(message);
  }
  throw std::runtime_error(message);
}

void SpoolFile::execute(const std::string& sql) const {
  check(sqlite3_exec(database_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

std::int64_t SpoolFile::integer(const char* sql) const {
  Statement select(*this, sql);
  return select.step() ? select.integer(0) : 0;
}

}  // namespace penstock::spool
