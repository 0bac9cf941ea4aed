#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "pipeline/api/database.hpp"
#include "pipeline/plan/file_progress.hpp"
#include "service/files/file_stamp.hpp"
#include "service/files/opened_path.hpp"

namespace penstock {

/// A file as one source reads it.
struct FileKey {
  std::string source;  ///< As in its records.
  std::string path;
};

/// What is known of a file from when it was last opened.
struct FileEntry {
  std::uint64_t series = 0;
  std::int64_t first_opened_ns = 0;
  FileStamp stamp;
  std::uint64_t sample_hash = 0;
  bool is_done = false;  ///< It was read to its end, and every sink has all its records.
};

/// The progress of the sources that `resume`, in `progress.db`. All shards with the same
/// `state_dir` share it. Any thread may call it, and each call throws `std::runtime_error` if the
/// file fails. What a call has saved outlasts the process, however that ends.
class ProgressStore {
 public:
  /// Paths below `config_folder` are kept relative to it, so that the folder can be moved.
  ProgressStore(const std::string& state_dir, const std::string& config_folder);

  /// False while a thread of any process has the claim. A process's claims end with it.
  bool try_claim(const FileKey& file);
  /// Does not throw.
  void give_up_claim(const FileKey& file);

  std::optional<FileEntry> find(const FileKey& file);
  void save(const FileKey& file, const FileEntry& entry);

  SinkMark mark_of(std::uint64_t series, const std::string& sink);
  void save_mark(std::uint64_t series, const std::string& sink, SinkMark mark);
  void forget_marks(std::uint64_t series);

 private:
  void set_up(const std::string& state_dir);
  std::string kept_path(const FileKey& file) const;
  /// The byte of `locks_` that stands for the file.
  std::int64_t byte_of(const FileKey& file) const;
  /// False if another process has it.
  bool lock(int command, short type, std::int64_t byte) const;

  const std::string path_;
  const std::string config_folder_;  ///< With a slash at its end.
  const OpenedPath locks_;

  std::mutex mutex_;
  Database database_;
  std::set<std::int64_t> claimed_;  ///< The kernel does not keep our own threads apart.
};

}  // namespace penstock
