#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

struct sqlite3;
struct sqlite3_stmt;

namespace penstock {

/// An SQLite file that other processes may have open too. One thread at a time may use it. Errors
/// are `std::runtime_error`s that name the file and the cause.
class Database {
 public:
  using Argument = std::variant<std::int64_t, std::string>;

  /// Makes the file if it is missing, and reads nothing yet.
  explicit Database(std::string path);

  /// Runs any number of statements.
  void execute(const std::string& sql);
  /// Runs one statement, which stays prepared, and returns the whole numbers of its first row.
  std::vector<std::int64_t> query(const std::string& sql,
                                  const std::vector<Argument>& arguments = {});

 private:
  struct Close {
    void operator()(sqlite3* database) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  void check(int result) const;

  const std::string path_;
  std::unique_ptr<sqlite3, Close> handle_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, Close>> statements_;
};

}  // namespace penstock
