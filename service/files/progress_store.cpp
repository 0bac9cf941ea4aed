#include "service/files/progress_store.hpp"

#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <system_error>

#include "pipeline/api/hash.hpp"
#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

/// Its version is that of the tables, and also of `sample_hash`, the records' numbers and the bytes
/// that are locked.
constexpr StoreFormat kFormat{
    .name = "Penstock's progress",
    .application_id = 0x5053'5052,  // "PSPR"
    .version = 1,
};
/// Locked while a process checks or makes the tables. The files' bytes come after it.
constexpr std::int64_t kSetUpByte = 0;
/// Another process holds the file for one short statement at a time.
constexpr int kLockWaitMs = 30'000;

constexpr const char* kSchema = R"(
CREATE TABLE files (
  source TEXT NOT NULL, path TEXT NOT NULL, series INTEGER NOT NULL,
  first_opened_ns INTEGER NOT NULL, size_bytes INTEGER NOT NULL, modified_ns INTEGER NOT NULL,
  sample_hash INTEGER NOT NULL, is_done INTEGER NOT NULL,
  PRIMARY KEY (source, path)) WITHOUT ROWID;
CREATE TABLE marks (
  series INTEGER NOT NULL, sink TEXT NOT NULL, from_number INTEGER NOT NULL,
  is_exact INTEGER NOT NULL,
  PRIMARY KEY (series, sink)) WITHOUT ROWID;
)";

std::int64_t stored(std::uint64_t bits) {
  return static_cast<std::int64_t>(bits);
}

std::string make_folder(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error) return folder;
  throw std::runtime_error(
      concat("cannot make the state_dir ", folder, ", which resume needs: ", error.message()));
}

/// SQLite's write-ahead log needs shared memory, which shards on several machines do not have.
bool may_span_machines(const std::string& folder) {
  // NFS, CIFS, SMB2, Ceph, FUSE, Lustre, GPFS, GFS2, OCFS2 and BeeGFS.
  constexpr std::array<std::uint32_t, 10> kTypes{0x6969,     0xff534d42, 0xfe534d42, 0x00c36400,
                                                 0x65735546, 0x0bd00bd0, 0x47504653, 0x01161970,
                                                 0x7461636f, 0x19830326};
  struct statfs system{};
  return ::statfs(folder.c_str(), &system) != 0 ||
         std::ranges::count(kTypes, static_cast<std::uint32_t>(system.f_type)) > 0;
}

}  // namespace

ProgressStore::ProgressStore(const std::string& state_dir, const std::string& config_folder)
    : path_(make_folder(state_dir) + "/progress.db"),
      config_folder_(config_folder + '/'),
      locks_(state_dir + "/progress.lock", O_RDWR | O_CREAT),
      database_(path_, {.lock_wait_ms = kLockWaitMs}) {
  if (locks_.number < 0) throw std::runtime_error("cannot open " + state_dir + "/progress.lock");
  lock(F_OFD_SETLKW, F_WRLCK, kSetUpByte);
  set_up(state_dir);
  lock(F_OFD_SETLK, F_UNLCK, kSetUpByte);
}

void ProgressStore::set_up(const std::string& state_dir) {
  const bool is_new = !database_.has_schema(kFormat);
  database_.set_checkpoint_on_close(true);
  database_.execute(concat("PRAGMA synchronous = NORMAL; PRAGMA journal_mode = ",
                           may_span_machines(state_dir) ? "TRUNCATE" : "WAL"));
  if (!is_new) return;
  database_.execute(concat("BEGIN IMMEDIATE;", kSchema, kFormat.marks(), "; COMMIT"));
}

std::string ProgressStore::kept_path(const FileKey& file) const {
  return file.path.substr(file.path.starts_with(config_folder_) ? config_folder_.size() : 0);
}

// Two files that share a byte only take turns.
std::int64_t ProgressStore::byte_of(const FileKey& file) const {
  return kSetUpByte + 1 + stored(hash_bytes(kept_path(file), hash_bytes(file.source)) >> 2);
}

bool ProgressStore::lock(int command, short type, std::int64_t byte) const {
  flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  while (::fcntl(locks_.number, command, &range) != 0) {
    if (errno == EAGAIN || errno == EACCES || type == F_UNLCK) return false;
    if (errno != EINTR) throw std::system_error(errno, std::generic_category(), "locking " + path_);
  }
  return true;
}

bool ProgressStore::try_claim(const FileKey& file) {
  const std::int64_t byte = byte_of(file);
  const std::scoped_lock guard(mutex_);
  if (claimed_.contains(byte) || !lock(F_OFD_SETLK, F_WRLCK, byte)) return false;
  claimed_.insert(byte);
  return true;
}

void ProgressStore::give_up_claim(const FileKey& file) {
  const std::int64_t byte = byte_of(file);
  const std::scoped_lock guard(mutex_);
  lock(F_OFD_SETLK, F_UNLCK, byte);
  claimed_.erase(byte);
}

std::optional<FileEntry> ProgressStore::find(const FileKey& file) {
  const std::scoped_lock guard(mutex_);
  const std::string path = kept_path(file);
  Rows row = database_.rows(
      "SELECT series, first_opened_ns, size_bytes, modified_ns, sample_hash, is_done FROM files"
      " WHERE source = ? AND path = ?",
      file.source, path);
  if (!row.next()) return std::nullopt;
  return FileEntry{.series = static_cast<std::uint64_t>(row.integer(0)),
                   .first_opened_ns = row.integer(1),
                   .stamp = {.size_bytes = row.integer(2), .modified_ns = row.integer(3)},
                   .sample_hash = static_cast<std::uint64_t>(row.integer(4)),
                   .is_done = row.integer(5) != 0};
}

void ProgressStore::save(const FileKey& file, const FileEntry& entry) {
  const std::scoped_lock guard(mutex_);
  database_.run("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)", file.source, kept_path(file),
                stored(entry.series), entry.first_opened_ns, entry.stamp.size_bytes,
                entry.stamp.modified_ns, stored(entry.sample_hash), std::int64_t{entry.is_done});
}

SinkMark ProgressStore::mark_of(std::uint64_t series, const std::string& sink) {
  const std::scoped_lock guard(mutex_);
  Rows row = database_.rows("SELECT from_number, is_exact FROM marks WHERE series = ? AND sink = ?",
                            stored(series), sink);
  if (!row.next()) return {};
  return {.from = static_cast<std::uint64_t>(row.integer(0)), .is_exact = row.integer(1) != 0};
}

void ProgressStore::save_mark(std::uint64_t series, const std::string& sink, SinkMark mark) {
  const std::scoped_lock guard(mutex_);
  database_.run("REPLACE INTO marks VALUES (?, ?, ?, ?)", stored(series), sink, stored(mark.from),
                std::int64_t{mark.is_exact});
}

void ProgressStore::forget_marks(std::uint64_t series) {
  const std::scoped_lock guard(mutex_);
  database_.run("DELETE FROM marks WHERE series = ?", stored(series));
}

}  // namespace penstock
