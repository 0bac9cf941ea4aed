#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "pipeline/api/sink.hpp"
#include "pipeline/plan/file_progress.hpp"

namespace penstock {

/// Keeps one sink from writing a file's records twice, and saves how far it has got with each.
/// Records with no `series` pass untouched. It belongs to the sink's thread.
///
/// A mark is saved just before the record that it names is written. After a crash, the sink thus
/// looks back through its output only as far as that record.
class SinkProgress {
 public:
  /// Both must outlive it.
  SinkProgress(Sink& sink, SinkHost& host)
      : finder_(dynamic_cast<FindsWritten*>(&sink)),
        writer_(dynamic_cast<WritesFiles*>(&sink)),
        host_(host) {}

  /// Takes the next stretch to be written off the front of `records`, and those before it that the
  /// sink has already. It is empty only if nothing is left. Throws if a mark cannot be saved.
  std::span<const Record> take_stretch(std::span<const Record>& records);
  /// How many it has passed over since the last call.
  std::uint64_t take_skipped() { return std::exchange(skipped_, 0); }
  void note_written(std::span<const Record> records);
  /// Their files' marks stay where they are, so that the next run fills the holes.
  void note_lost(std::span<const Record> records);
  /// See `SinkHost::note_completed`.
  void note_completed(const std::string& path);

  /// After the last record that the sink gets of this file. Returns whether it has them all, which
  /// it has not unless it `is_finished` with them.
  bool end(const FileProgress& file, bool is_finished);
  /// After the sink has closed: saves where it is in the files that have not ended.
  void close();

 private:
  struct Cursor {
    bool has(std::uint64_t number) const;
    bool must_save(std::uint64_t number, std::int64_t now_ns) const;

    std::shared_ptr<FileProgress> file;
    bool is_loaded = false;
    bool has_lost = false;
    SinkMark saved;
    std::int64_t save_again_ns = 0;
    std::uint64_t next = 0;            ///< One above the last that the sink is known to have.
    std::vector<std::uint64_t> found;  ///< In its output, from the first mark on; sorted.
  };

  Cursor& cursor_of(const Record& record);
  Cursor& loaded_cursor_of(const Record& record);
  /// Returns whether the sink has all that it was given, and logs a failure to save.
  bool settle(const Cursor& cursor) const;
  /// Waits until the disk has what the sink has written. If it fails, no open file's mark moves on,
  /// and the records past those marks count as failed.
  void sync();

  FindsWritten* finder_;
  WritesFiles* writer_;
  SinkHost& host_;
  std::unordered_map<const FileProgress*, Cursor> cursors_;
  std::uint64_t skipped_ = 0;
  /// The sources written since the last sync. Files that end together thus share one.
  std::set<std::string> unsynced_;
  std::set<std::string> completed_;  ///< The paths noted since then.
};

}  // namespace penstock
