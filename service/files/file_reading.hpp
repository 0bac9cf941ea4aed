#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "pipeline/plan/file_progress.hpp"
#include "service/files/progress_store.hpp"

namespace penstock {

/// One reading of a regular file, from its start. It waits for the file's writer and for any other
/// reading of it, and then goes on from what earlier ones did: with `resume` those in the store,
/// and without it the last one of this process. The source and the sinks' queues share it.
class FileReading final : public FileProgress {
 public:
  enum class Start : std::uint8_t { read, skip, stopped };

  /// `store` is null without `resume`, and `earlier` is null if there was none.
  FileReading(FileKey file, std::int64_t settle_ns, std::shared_ptr<ProgressStore> store,
              std::shared_ptr<FileReading> earlier);

  // The source's thread.
  /// Before the source is made. Throws if the file or the store cannot be read.
  Start begin(const std::stop_token& stop);
  /// After the source has run. If the file changed meanwhile, it returns true, since another
  /// reading will follow. If that goes on from this one, this ends silently.
  bool give_way_if_changed();

  /// The file as it was opened. Null if it never was.
  std::optional<FileEntry> entry() const;

  std::uint64_t series() const override { return series_; }
  bool has_sequel() const override { return (store_ && !is_outdated_) || ends_silently_; }
  bool is_cut_off() const override { return store_ && series_ != 0 && stop_.stop_requested(); }
  bool ends_silently() const override { return ends_silently_; }
  SinkMark mark_of(const std::string& sink) const override;
  void save(const std::string& sink, SinkMark mark) override;
  void hold() override;
  void release(bool is_whole) override;

 private:
  /// False while another reading of the file is under way.
  bool try_to_take_over();
  /// What `entry_` becomes for the file as it is now, given what was known.
  FileEntry follow_changes(std::optional<FileEntry> known);

  const FileKey file_;
  const std::int64_t settle_ns_;
  const std::shared_ptr<ProgressStore> store_;
  std::stop_token stop_;  ///< Set before `series_`, and only read after it.
  std::atomic<std::uint64_t> series_ = 0;
  std::atomic<bool> ends_silently_ = false;
  std::atomic<bool> is_outdated_ = false;  ///< The file has other contents by now.
  std::uint64_t inode_ = 0;

  mutable std::mutex mutex_;
  std::shared_ptr<FileReading> earlier_;
  std::optional<FileEntry> entry_;
  std::map<std::string, SinkMark> marks_;  ///< By sink, if there is no store.
  bool has_claim_ = false;
  int holds_ = 1;
  bool is_whole_ = true;
};

}  // namespace penstock
