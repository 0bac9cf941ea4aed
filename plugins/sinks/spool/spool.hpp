#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plugins/sinks/spool/spool_file.hpp"

namespace penstock::spool {

/// How `spool_mb` is shared out. The log's part holds what waits for a checkpoint and one more
/// change, whose pages may be half empty.
struct SpoolLimit {
  std::size_t file_bytes() const { return bytes - bytes / 8 - (64 << 10); }
  std::size_t message_bytes() const;
  /// The most that one change adds or removes, unless that is a single message.
  std::size_t change_bytes() const;
  std::size_t log_bytes() const;
  /// Of the file of refused records, which is beside the limit.
  std::size_t refused_bytes() const { return bytes / 8; }

  std::size_t bytes = 0;
};

/// A bounded queue of messages on disk. Any thread may call it. A damaged file is renamed, and a
/// new one takes its place.
///
///     … settled │ lent │ waiting …       by number; the file has those from `first_` on
class Spool {
 public:
  struct Dropped {
    std::uint64_t count = 0;
    bool has_files = false;
    const char* last_cause = "";
  };

  /// Gives the same object for the same file, which is how a sink hands over to its replacement.
  static std::shared_ptr<Spool> open(const std::string& folder, const std::string& sink);
  explicit Spool(std::string path);

  const std::string& path() const { return path_; }
  const std::string& client_id() const { return client_id_; }
  /// How many are lent or waiting.
  std::int64_t backlog() const;
  /// Those that have gone undelivered since the last call.
  Dropped take_dropped();

  /// `purpose` stands for a sink's parameters.
  void note_purpose(std::int64_t purpose);
  /// While it is empty and has no borrower: takes over the file of a sink that had this purpose
  /// under another name, and has gone.
  void adopt_orphan(std::int64_t purpose);
  /// While it is held, a sink is about to do that, and one that is leaving need not deliver first.
  static std::shared_ptr<void> claim_orphans(std::int64_t purpose);
  static bool has_claim(std::int64_t purpose);

  /// Takes effect with the next change.
  void set_limit(SpoolLimit limit);
  /// Takes a little of the disk ahead of need, so that records still pass through once it is full.
  void reserve();
  /// All or none. If it is full, either the oldest make room or the answer is false. Records of
  /// files neither make room nor take it.
  bool append(std::span<const Message> messages, bool may_drop, bool has_files = false);
  /// Whether that message is such a one, or comes before one.
  bool may_be_of_file(std::int64_t number) const;
  /// A copy of any message that is still in the file.
  std::optional<Message> peek(std::int64_t number);
  /// Adds a message to the file of those that were refused. Returns its path, unless that is full.
  std::string keep_refused(std::int64_t number);
  /// Removes settled messages from the file. Until then a crash would repeat them.
  void tidy();

  /// Held by the one thread that may call the next three.
  std::mutex& borrower() { return borrower_; }
  /// The oldest that are waiting. They count as dropped only if they are not settled after all.
  std::vector<Message> lend(std::size_t max_count, std::size_t max_bytes);
  /// The lent messages up to `number` need not be kept.
  void settle(std::int64_t number);
  /// The other lent messages are waiting again.
  void take_back();

 private:
  /// Takes the lock, and runs `action` with a sound file.
  template <class Action>
  auto with_file(Action action);
  void read_state();
  void set_aside(const SpoolDamaged& damage);
  /// Removes one change's worth of the oldest, but none after `last`.
  void remove_oldest(std::int64_t last);
  void forget_before(std::int64_t number, const char* cause);
  bool has_room_for(std::size_t bytes) const;
  /// The limit, or the file's size while that is still above a limit that has been lowered.
  SpoolLimit pace() const;

  const std::string path_;
  std::string client_id_;
  std::mutex borrower_;

  mutable std::mutex mutex_;
  std::optional<SpoolFile> file_;
  SpoolLimit limit_;
  std::int64_t first_ = 1;
  std::int64_t last_ = 0;
  std::int64_t settled_ = 0;
  std::int64_t lent_ = 0;
  std::int64_t last_of_files_ = 0;
  Dropped dropped_;
};

}  // namespace penstock::spool
