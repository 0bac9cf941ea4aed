#include "service/files/file_reading.hpp"

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/api/random_number.hpp"
#include "pipeline/api/sink.hpp"
#include "pipeline/api/source.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr auto kClaimPause = 20ms;
constexpr auto kDiskPause = 250ms;
/// The wait for our own sinks is seldom longer, and is no news.
constexpr int kPausesBeforeLog = 100;

}  // namespace

FileReading::FileReading(FileKey file, std::int64_t settle_ns, std::shared_ptr<ProgressStore> store,
                         std::shared_ptr<FileReading> earlier)
    : file_(std::move(file)),
      settle_ns_(settle_ns),
      store_(std::move(store)),
      earlier_(store_ ? nullptr : std::move(earlier)) {}

FileReading::Start FileReading::begin(const std::stop_token& stop) {
  stop_ = stop;
  for (int pauses = 0; !try_to_take_over(); ++pauses) {
    if (pauses == kPausesBeforeLog) {
      log(LogLevel::info, "source ", in_quotes(file_.source),
          ": waiting for another reading of the file to end");
    }
    if (!sleep_unless(stop, kClaimPause)) return Start::stopped;
  }
  if (!wait_until_settled(file_.source, file_.path, settle_ns_, stop)) return Start::stopped;

  FileEntry now;
  // With `watch`, a file that failed for a full disk would not be tried again.
  for (bool has_told = false;; has_told = true) {
    try {
      inode_ = inode_of(file_.path);
      now = follow_changes(store_ ? store_->find(file_) : entry());
      if (store_) store_->save(file_, now);
      break;
    } catch (const SinkWaits& trouble) {
      if (!has_told) {
        log(LogLevel::error, "source ", in_quotes(file_.source), " waits: ", trouble.what());
      }
    }
    if (!sleep_unless(stop, kDiskPause)) return Start::stopped;
  }
  const std::scoped_lock lock(mutex_);
  entry_ = now;
  ends_silently_ = now.is_done;
  series_ = now.series;
  return now.is_done ? Start::skip : Start::read;
}

bool FileReading::try_to_take_over() {
  const std::scoped_lock lock(mutex_);
  // A source that was given up as stuck has let go already, and nobody would end its claim.
  if (holds_ == 0) return false;
  if (store_) return has_claim_ = store_->try_claim(file_);
  if (!earlier_) return true;
  const std::shared_ptr<FileReading> earlier = earlier_;
  const std::scoped_lock earlier_lock(earlier->mutex_);
  if (earlier->holds_ > 0) return false;
  entry_ = earlier->entry_;
  marks_ = earlier->marks_;
  earlier_.reset();
  return true;
}

FileEntry FileReading::follow_changes(std::optional<FileEntry> known) {
  // If the file has gone, `sample_hash` says so.
  const FileStamp stamp = file_stamp(file_.path).value_or(FileStamp());
  if (known && known->stamp == stamp) return *known;
  const std::uint64_t hash = sample_hash(file_.path, stamp.size_bytes);
  if (known && stamp.size_bytes >= known->stamp.size_bytes &&
      sample_hash(file_.path, known->stamp.size_bytes) == known->sample_hash) {
    if (stamp.size_bytes > known->stamp.size_bytes) {
      log(LogLevel::info, "source ", in_quotes(file_.source), ": the file has grown; going on");
      known->is_done = false;
    }
    known->stamp = stamp;
    known->sample_hash = hash;
    return *known;
  }
  if (known) {
    log(LogLevel::info, "source ", in_quotes(file_.source),
        ": the file has other contents now, and is read as a new one");
    if (store_) store_->forget_marks(known->series);
    const std::scoped_lock lock(mutex_);
    marks_.clear();
  }
  return {.series = random_number(1),
          .first_opened_ns = wall_ns(),
          .stamp = stamp,
          .sample_hash = hash};
}

bool FileReading::give_way_if_changed() {
  const std::optional<FileEntry> opened = entry();
  const std::optional<FileStamp> stamp = file_stamp(file_.path);
  if (settle_ns_ == 0 || !opened || !stamp || *stamp == opened->stamp) return false;
  // What was read is whole, and the one that has taken its place is for a reload or `watch`.
  if (inode_of(file_.path) != inode_) return false;
  try {
    ends_silently_ = stamp->size_bytes >= opened->stamp.size_bytes &&
                     sample_hash(file_.path, opened->stamp.size_bytes) == opened->sample_hash;
  } catch (const SourceError&) {
    return false;  // So it cannot be read again either.
  }
  is_outdated_ = !ends_silently_;
  return true;
}

std::optional<FileEntry> FileReading::entry() const {
  const std::scoped_lock lock(mutex_);
  return entry_;
}

SinkMark FileReading::mark_of(const std::string& sink) const {
  if (store_) return store_->mark_of(series_, sink);
  const std::scoped_lock lock(mutex_);
  const auto mark = marks_.find(sink);
  return mark == marks_.end() ? SinkMark() : mark->second;
}

void FileReading::save(const std::string& sink, SinkMark mark) {
  if (store_) return store_->save_mark(series_, sink, mark);
  const std::scoped_lock lock(mutex_);
  marks_[sink] = mark;
}

void FileReading::hold() {
  const std::scoped_lock lock(mutex_);
  ++holds_;
}

void FileReading::release(bool is_whole) {
  const std::scoped_lock lock(mutex_);
  is_whole_ = is_whole_ && is_whole;
  if (--holds_ > 0) return;
  try {
    if (is_whole_ && series_ != 0 && entry_ && !entry_->is_done) {
      entry_->is_done = true;
      if (store_) store_->save(file_, *entry_);
    }
  } catch (const std::exception& error) {
    // The next run reads the file again, and finds that the sinks have its records.
    log(LogLevel::error, "source ", in_quotes(file_.source), ": ", error.what());
  }
  if (has_claim_) store_->give_up_claim(file_);
}

}  // namespace penstock
