#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "pipeline/api/database.hpp"
#include "plugins/sinks/spool/message.hpp"

namespace penstock::spool {

class SpoolDamaged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The SQLite file of a spool, which docs/delivery.md describes. For one thread at a time. Each
/// change is one transaction, and grows the log by the pages that it touches, so callers keep them
/// small. Errors name the path and the cause; those that SQLite blames on the contents are
/// `SpoolDamaged`, and those of the disk `SinkWaits`.
class SpoolFile {
 public:
  static constexpr std::size_t kPageBytes = 4096;

  /// Opens or creates it, and locks out other processes. A file that is not a spool, or is one of
  /// a later version, is refused unchanged.
  explicit SpoolFile(std::string path);
  SpoolFile(const SpoolFile&) = delete;
  SpoolFile& operator=(const SpoolFile&) = delete;

  std::string client_id() const;
  /// What `set_purpose` was last told, or 0.
  std::int64_t purpose() const;
  void set_purpose(std::int64_t purpose);
  /// These two are 0 if there are no messages.
  std::int64_t first_number() const;
  std::int64_t last_number() const;
  /// What `insert` was last told.
  std::int64_t last_of_files() const { return last_of_files_; }
  /// Without the log.
  std::size_t size_bytes() const;
  std::size_t free_bytes() const;

  /// The messages from number `from` to `to`, or as many as fit the limits, but at least one.
  /// One that is missing between others is given as garbled, so that it is counted.
  std::vector<Message> read(std::int64_t from, std::int64_t to, std::size_t max_count,
                            std::size_t max_bytes) const;

  /// `last_of_files` is the number of the last message that is a file's record.
  void insert(std::span<const Message> messages, std::int64_t first_number,
              std::int64_t last_of_files);
  void remove_up_to(std::int64_t number);
  /// Makes the file and its log take that much of the disk, as free space of their own.
  void reserve(std::size_t bytes);
  /// Gives up to `bytes` of free space back to the file system.
  void shrink(std::size_t bytes);

  /// A log that has reached `bytes` is emptied into the file before the next change.
  void limit_log(std::size_t bytes);
  /// Makes the destructor leave the file and its log as they are.
  void freeze();

 private:
  template <class Change>
  void transact(Change change);
  bool has_table(std::string_view name) const;

  std::int64_t last_of_files_ = 0;
  std::size_t log_limit_bytes_ = 0;
  std::size_t log_bytes_ = 0;
  bool must_empty_log_ = true;  ///< Its size is unknown, or it has failed to grow.
  mutable Database database_;   ///< Reading prepares statements.
};

}  // namespace penstock::spool
