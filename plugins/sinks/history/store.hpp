#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "pipeline/api/database.hpp"
#include "pipeline/api/record.hpp"
#include "plugins/sinks/history/read_gate.hpp"

namespace penstock::history {

struct Limits {
  /// The share of `max_bytes` that is left to the write-ahead log.
  std::int64_t log_bytes() const;
  /// How much one transaction may add or delete, so that it fits in the log.
  std::int64_t change_bytes() const { return log_bytes() / 4; }

  std::int64_t keep_us = 0;
  std::int64_t max_bytes = 0;
};

/// A record on its way into the store. It lasts no longer than that record.
struct Entry {
  /// What it adds to the file, at most.
  std::int64_t bytes() const;

  const Record* record = nullptr;
  std::string id;
  std::string json;
  std::string jpeg;  ///< Empty if it has no picture.
};

/// Writes the history's file, and keeps it within its limits. It is for the sink's thread. After
/// an exception it is fit only to be destroyed, which undoes what it had begun.
class Store {
 public:
  /// Makes the file if it is missing. `gate` must outlive the store.
  Store(std::string path, Limits limits, ReadGate& gate);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store();

  bool has(const std::string& id);
  /// Stores all or none, and deletes the oldest to make room. An id that it has is passed over.
  void add(std::span<const Entry> entries);
  /// Does a bounded part of what the limits ask for.
  void tidy();
  /// Whether someone has deleted or renamed the file, so that nobody would find what is written.
  bool has_moved() const;

 private:
  void insert(const Entry& entry);
  std::int64_t kind_of(const Record& record);
  /// Deletes one transaction's worth of the oldest, if they were stored before that time.
  bool delete_oldest(std::int64_t before_us);
  std::int64_t used_bytes();
  std::int64_t file_limit_bytes() const { return limits_.max_bytes - limits_.log_bytes(); }
  void commit();
  void empty_log();

  Database database_;
  const Limits limits_;
  ReadGate& gate_;
  int log_pages_ = 0;  ///< As of the last commit, or 0 once all are in the file.
};

}  // namespace penstock::history
