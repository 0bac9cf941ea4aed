#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>

struct sqlite3;
struct sqlite3_stmt;

// SQLite, for the sinks and the service. The plugins layer defines it, in plugins/store/, so that
// the runtime needs no SQLite.

namespace penstock {

struct Blob {
  std::string_view bytes;
};
/// A view, which must last as long as the rows that it is bound to.
using Argument = std::variant<std::int64_t, std::string_view, Blob>;

class Database;

/// A statement that is running. Its text is not run again before this goes.
class Rows {
 public:
  Rows(const Database& database, sqlite3_stmt* statement)
      : database_(database), statement_(statement) {}
  Rows(const Rows&) = delete;
  Rows& operator=(const Rows&) = delete;
  ~Rows();

  /// Moves on to the first or next row, if there is one.
  bool next();
  std::int64_t integer(int column) const;
  /// Text or a blob, valid until `next`.
  std::string_view text(int column) const;

 private:
  const Database& database_;
  sqlite3_stmt* statement_;
};

struct DatabaseOptions {
  std::string_view role;  ///< A literal that stands before the path in errors: "the spool ".
  bool is_read_only = false;
  /// How long it waits for another process that has the file locked.
  int lock_wait_ms = 2000;
  /// Optional: called first at each failure, with SQLite's code, to throw an error of its own.
  void (*explain)(int result, const std::string& path, const std::string& cause) = nullptr;
};

/// How one kind of store marks its files.
struct StoreFormat {
  std::string_view name;  ///< For errors: "a spool".
  std::int64_t application_id = 0;
  std::int64_t version = 0;  ///< The newest.

  /// The statements that mark a new file.
  std::string marks() const;
};

/// One connection to a file, for one thread at a time. Errors are `std::runtime_error`s that name
/// the file and the cause, and `SinkWaits` if the disk is at fault. Closing it undoes an open
/// transaction, and writes nothing unless it is told to.
class Database {
 public:
  /// Makes the file if it is missing and may be written, and reads nothing yet.
  Database(std::string path, DatabaseOptions options);

  const std::string& path() const { return path_; }
  sqlite3* handle() const { return handle_.get(); }
  void check(int result) const;
  /// Whether closing moves the write-ahead log into the file. That is for a file that is known to
  /// be sound, and ours.
  void set_checkpoint_on_close(bool does);
  /// Copies what it can of the log, and waits for nobody. If no reader is in its way, it returns
  /// true, and the next commit starts the log again.
  bool try_checkpoint();

  /// False for an empty file. Throws for another program's, or one from a later release.
  bool has_schema(const StoreFormat& format);

  /// Runs any number of statements.
  void execute(const std::string& sql);
  /// Starts one statement, which stays prepared.
  Rows query(std::string_view sql, std::span<const Argument> arguments);
  template <class... Values>
  Rows rows(std::string_view sql, const Values&... values) {
    const std::initializer_list<Argument> arguments{Argument(values)...};
    return query(sql, arguments);
  }
  /// The first value that a statement gives, or 0.
  template <class... Values>
  std::int64_t run(std::string_view sql, const Values&... values) {
    Rows result = rows(sql, values...);
    return result.next() ? result.integer(0) : 0;
  }

 private:
  struct Close {
    void operator()(sqlite3* database) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  const std::string path_;
  const DatabaseOptions options_;
  std::unique_ptr<sqlite3, Close> handle_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, Close>, std::less<>> statements_;
};

}  // namespace penstock
