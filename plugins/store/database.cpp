#include "pipeline/api/database.hpp"

#include <sqlite3.h>

#include <stdexcept>
#include <system_error>

#include "pipeline/api/log.hpp"
#include "pipeline/api/sink.hpp"
#include "pipeline/api/small_file.hpp"

namespace penstock {
namespace {

int bind(sqlite3_stmt* statement, int index, const Argument& argument) {
  if (const auto* text = std::get_if<std::string_view>(&argument)) {
    // A null pointer would be bound as NULL.
    return sqlite3_bind_text64(statement, index, text->empty() ? "" : text->data(), text->size(),
                               nullptr, SQLITE_UTF8);
  }
  if (const auto* blob = std::get_if<Blob>(&argument)) {
    return sqlite3_bind_blob64(statement, index, blob->bytes.data(), blob->bytes.size(), nullptr);
  }
  return sqlite3_bind_int64(statement, index, std::get<std::int64_t>(argument));
}

}  // namespace

Rows::~Rows() {
  sqlite3_reset(statement_);
}

bool Rows::next() {
  const int result = sqlite3_step(statement_);
  if (result != SQLITE_ROW && result != SQLITE_DONE) database_.check(result);
  return result == SQLITE_ROW;
}

std::int64_t Rows::integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}

std::string_view Rows::text(int column) const {
  const auto* start = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {start, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column))};
}

void Database::Close::operator()(sqlite3* database) const {
  sqlite3_close(database);
}

void Database::Close::operator()(sqlite3_stmt* statement) const {
  sqlite3_finalize(statement);
}

Database::Database(std::string path, DatabaseOptions options)
    : path_(std::move(path)), options_(options) {
  // The routes keep other accounts from records, so the files do too. A log gets its file's mode.
  if (!options.is_read_only) make_private_file(path_);
  const int flags =
      options.is_read_only ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
  sqlite3* handle = nullptr;
  const int result = sqlite3_open_v2(path_.c_str(), &handle, flags | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(handle);
  check(result);
  sqlite3_busy_timeout(handle, options.lock_wait_ms);
  set_checkpoint_on_close(false);
}

void Database::set_checkpoint_on_close(bool does) {
  sqlite3_db_config(handle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, does ? 0 : 1, nullptr);
}

bool Database::try_checkpoint() {
  sqlite3_busy_timeout(handle(), 0);
  const int result =
      sqlite3_wal_checkpoint_v2(handle(), nullptr, SQLITE_CHECKPOINT_RESTART, nullptr, nullptr);
  sqlite3_busy_timeout(handle(), options_.lock_wait_ms);
  if (result != SQLITE_BUSY) check(result);
  return result == SQLITE_OK;
}

void Database::check(int result) const {
  if (result == SQLITE_OK) return;
  std::string cause = sqlite3_errmsg(handle());
  if (options_.explain) options_.explain(result, path_, cause);
  if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB) {
    cause += "; restore it, or move it away to start anew";
  } else if (const int error = sqlite3_system_errno(handle());
             error != 0 && (result == SQLITE_CANTOPEN || result == SQLITE_IOERR)) {
    cause += concat(" (", std::generic_category().message(error), ')');
  } else if (result == SQLITE_INTERRUPT) {
    cause = "the search took too long; ask for less";
  }
  const std::string message = concat("cannot use ", options_.role, path_, ": ", cause);
  if (result == SQLITE_FULL || result == SQLITE_IOERR || result == SQLITE_READONLY ||
      (result == SQLITE_CANTOPEN && is_disk_trouble(sqlite3_system_errno(handle())))) {
    throw SinkWaits(message);
  }
  throw std::runtime_error(message);
}

void Database::execute(const std::string& sql) {
  check(sqlite3_exec(handle(), sql.c_str(), nullptr, nullptr, nullptr));
}

std::string StoreFormat::marks() const {
  return concat("PRAGMA application_id = ", application_id, "; PRAGMA user_version = ", version);
}

bool Database::has_schema(const StoreFormat& format) {
  // One statement, since another process may be making the tables.
  Rows file = rows(
      "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
      "FROM pragma_application_id, pragma_user_version");
  file.next();
  const std::int64_t application = file.integer(0);
  const std::int64_t version = file.integer(1);
  if (application == 0 && version == 0 && file.integer(2) == 0) return false;
  if (application != format.application_id || version < 1) {
    throw std::runtime_error(
        concat(path_, " is a database, but not ", format.name, "; move it away"));
  }
  if (version > format.version) {
    throw std::runtime_error(concat(options_.role, path_, " is of version ", version,
                                    ", and this Penstock knows only ", format.version,
                                    "; use a newer one, or move the file away"));
  }
  return true;
}

Rows Database::query(std::string_view sql, std::span<const Argument> arguments) {
  auto prepared = statements_.find(sql);
  if (prepared == statements_.end()) {
    sqlite3_stmt* made = nullptr;
    check(sqlite3_prepare_v2(handle(), sql.data(), static_cast<int>(sql.size()), &made, nullptr));
    prepared = statements_.emplace(sql, made).first;
  }
  sqlite3_stmt* statement = prepared->second.get();
  for (int index = 0; const Argument& argument : arguments) {
    check(bind(statement, ++index, argument));
  }
  return {*this, statement};
}

}  // namespace penstock
