#include "service/files/database.hpp"

#include <sqlite3.h>

#include <stdexcept>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

/// Another process holds the file for one short statement at a time.
constexpr int kLockWaitMs = 30'000;

}  // namespace

void Database::Close::operator()(sqlite3* database) const {
  sqlite3_close(database);
}

void Database::Close::operator()(sqlite3_stmt* statement) const {
  sqlite3_finalize(statement);
}

Database::Database(std::string path) : path_(std::move(path)) {
  sqlite3* handle = nullptr;
  const int result = sqlite3_open(path_.c_str(), &handle);
  handle_.reset(handle);
  check(result);
  sqlite3_busy_timeout(handle, kLockWaitMs);
}

void Database::execute(const std::string& sql) {
  check(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

std::vector<std::int64_t> Database::query(const std::string& sql,
                                          const std::vector<Argument>& arguments) {
  auto& prepared = statements_[sql];
  sqlite3_stmt* statement = prepared.get();
  if (!statement) {
    check(sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &statement, nullptr));
    prepared.reset(statement);
  }
  for (int index = 0; const Argument& argument : arguments) {
    const auto* text = std::get_if<std::string>(&argument);
    ++index;
    check(text ? sqlite3_bind_text64(statement, index, text->data(), text->size(), nullptr,
                                     SQLITE_UTF8)
               : sqlite3_bind_int64(statement, index, std::get<std::int64_t>(argument)));
  }
  std::vector<std::int64_t> row;
  if (sqlite3_step(statement) == SQLITE_ROW) {
    for (int column = 0; column < sqlite3_column_count(statement); ++column) {
      row.push_back(sqlite3_column_int64(statement, column));
    }
  }
  check(sqlite3_reset(statement));  // It repeats the step's error.
  return row;
}

void Database::check(int result) const {
  if (result == SQLITE_OK) return;
  const bool is_damaged = result == SQLITE_CORRUPT || result == SQLITE_NOTADB;
  throw std::runtime_error(concat("cannot use ", path_, ": ", sqlite3_errmsg(handle_.get()),
                                  is_damaged ? "; restore it, or move it away to start anew" : ""));
}

}  // namespace penstock
