#include "pipeline/deliver/sink_progress.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <system_error>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

/// What a crash makes a sink look through, or repeat if it cannot look.
constexpr std::int64_t kSaveEveryNs = kNsPerSecond;

/// The `errno` of a disk that failed. A path that has gone, or whose kind cannot be synced, holds
/// nothing that we could save.
int sync_path(const std::string& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return 0;
  const int error = ::fsync(descriptor) == 0 ? 0 : errno;
  ::close(descriptor);
  return is_disk_trouble(error) && error != EROFS ? error : 0;
}

}  // namespace

// The kernel reports a failed write once, so trying again would only hide it.
void SinkProgress::sync() {
  std::set<std::string> files = std::exchange(completed_, {});
  for (const std::string& source : std::exchange(unsynced_, {})) {
    for (std::string& path : writer_->paths_of(source)) files.insert(std::move(path));
  }
  std::set<std::string> paths;
  for (const std::filesystem::path path : files) {
    if (std::error_code absent; std::filesystem::is_regular_file(path, absent)) {
      paths.insert({path, path.parent_path()});
    }
  }
  for (const std::string& path : paths) {
    const int error = sync_path(path);
    if (error == 0) continue;
    log(LogLevel::error, "sink ", host_.name(), " cannot sync ", path, ": ",
        std::generic_category().message(error), "; the next run reads its open files again");
    for (auto& [file, cursor] : cursors_) {
      if (!std::exchange(cursor.has_lost, true))
        host_.count_failed(cursor.next - cursor.saved.from);
    }
  }
}

bool SinkProgress::Cursor::has(std::uint64_t number) const {
  return number < saved.from || std::ranges::binary_search(found, number);
}

// A mark that moved into a hole, or past one, would hide what lies on its other side.
bool SinkProgress::Cursor::must_save(std::uint64_t number, std::int64_t now_ns) const {
  if (saved.is_exact) return true;
  return now_ns >= save_again_ns && !has_lost && (found.empty() || number > found.back());
}

SinkProgress::Cursor& SinkProgress::cursor_of(const Record& record) {
  Cursor& cursor = cursors_[record.source->progress.get()];
  if (!cursor.file) cursor.file = record.source->progress;
  return cursor;
}

SinkProgress::Cursor& SinkProgress::loaded_cursor_of(const Record& record) {
  Cursor& cursor = cursor_of(record);
  if (cursor.is_loaded) return cursor;
  cursor.saved = cursor.file->mark_of(host_.name());
  cursor.next = cursor.saved.from;
  if (!cursor.saved.is_exact && finder_) {
    cursor.found = finder_->find_written(*record.source, record.series, cursor.saved.from);
    std::ranges::sort(cursor.found);
  }
  cursor.is_loaded = true;
  return cursor;
}

std::span<const Record> SinkProgress::take_stretch(std::span<const Record>& records) {
  const std::int64_t now_ns = steady_ns();
  std::size_t count = 0;
  while (count < records.size()) {
    const Record& record = records[count];
    if (record.series != 0) {
      Cursor& cursor = loaded_cursor_of(record);
      const bool has_it = cursor.has(record.number);
      const bool must_save = !has_it && cursor.must_save(record.number, now_ns);
      if (count > 0 && (has_it || must_save)) break;
      if (has_it) {
        note_written(records.first(1));
        records = records.subspan(1);
        ++skipped_;
        continue;
      }
      if (must_save) {
        if (cursor.next > cursor.saved.from) sync();
        const SinkMark mark{.from = cursor.has_lost ? cursor.saved.from : record.number,
                            .is_exact = false};
        cursor.file->save(host_.name(), mark);
        cursor.saved = mark;
        cursor.save_again_ns = now_ns + kSaveEveryNs;
      }
    }
    ++count;
  }
  return std::exchange(records, records.subspan(count)).first(count);
}

void SinkProgress::note_written(std::span<const Record> records) {
  for (const Record& record : records) {
    if (record.series == 0) continue;
    Cursor& cursor = cursor_of(record);
    cursor.next = std::max(cursor.next, record.number + 1);
    if (writer_ && cursor.file->has_sequel()) unsynced_.insert(record.source->name);
  }
}

void SinkProgress::note_lost(std::span<const Record> records) {
  for (const Record& record : records) {
    if (record.series != 0) cursor_of(record).has_lost = true;
  }
}

void SinkProgress::note_completed(const std::string& path) {
  const auto resumes = [](const auto& entry) { return entry.second.file->has_sequel(); };
  if (std::ranges::any_of(cursors_, resumes)) completed_.insert(path);
}

bool SinkProgress::settle(const Cursor& cursor) const {
  if (cursor.has_lost) return false;
  const bool is_past_found = cursor.found.empty() || cursor.next > cursor.found.back();
  if (cursor.saved.is_exact || !is_past_found) return true;
  try {
    cursor.file->save(host_.name(), {.from = cursor.next, .is_exact = true});
  } catch (const std::exception& error) {
    // The mark before it still holds, as it would after a crash.
    log(LogLevel::error, "sink ", host_.name(), ": ", error.what());
  }
  return true;
}

bool SinkProgress::end(const FileProgress& file, bool is_finished) {
  if (cursors_.contains(&file)) sync();
  const auto cursor = cursors_.extract(&file);
  return is_finished && (!cursor || settle(cursor.mapped()));
}

void SinkProgress::close() {
  sync();
  for (const auto& [file, cursor] : cursors_) settle(cursor);
  cursors_.clear();
}

}  // namespace penstock
