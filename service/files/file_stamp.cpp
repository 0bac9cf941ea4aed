#include "service/files/file_stamp.hpp"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <system_error>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/hash.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/api/shown_path.hpp"
#include "pipeline/api/source.hpp"
#include "service/files/opened_path.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t kPieces = 8;
constexpr std::int64_t kPieceBytes = 16 << 10;
/// A writer may keep a finished file open for ever, so even that is waited for no longer than this.
constexpr std::int64_t kHeldOpenNs = 15 * kNsPerSecond;
/// The least quiet after a file has been seen to change, since a copy is then under way.
constexpr std::int64_t kAfterGrowthNs = 2 * kNsPerSecond;

/// It wraps for a date past 2262, which still tells one stamp from another.
std::int64_t ns_of(const timespec& time) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * kNsPerSecond +
                                   time.tv_nsec);
}

}  // namespace

// The kernel refuses a read lease on such a file.
bool is_open_for_writing(const std::string& path) {
  const OpenedPath file(path, O_RDONLY | O_NONBLOCK);
  // A client of NFS or SMB refuses one whenever the server has not handed the file over to it.
  struct statfs system{};
  constexpr std::array<std::uint32_t, 3> kRemote{NFS_SUPER_MAGIC, CIFS_SUPER_MAGIC,
                                                 SMB2_SUPER_MAGIC};
  if (::fstatfs(file.number, &system) != 0 ||
      std::ranges::count(kRemote, static_cast<std::uint32_t>(system.f_type)) > 0) {
    return false;
  }
  // A writer who comes while we have the lease causes a signal. SIGIO would end the process.
  if (file.number < 0 || ::fcntl(file.number, F_SETSIG, SIGURG) != 0) return false;
  return ::fcntl(file.number, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
}

std::optional<FileStamp> file_stamp(const std::string& path) {
  struct stat file{};
  if (::stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return std::nullopt;
  struct stat output{};
  if (::fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == file.st_dev &&
      output.st_ino == file.st_ino) {
    return std::nullopt;
  }
  return FileStamp{.size_bytes = file.st_size, .modified_ns = ns_of(file.st_mtim)};
}

std::uint64_t inode_of(const std::string& path) {
  struct stat file{};
  return ::stat(path.c_str(), &file) == 0 ? file.st_ino : 0;
}

std::uint64_t sample_hash(const std::string& path, std::int64_t size_bytes) {
  const auto fail = [&] {
    const std::string cause = std::generic_category().message(errno);
    throw SourceError(SourceState::failed, concat("cannot read ", shown_path(path), ": ", cause));
  };
  const OpenedPath file(path, O_RDONLY | O_NONBLOCK);
  if (file.number < 0) fail();
  const std::int64_t piece_bytes = std::min(kPieceBytes, size_bytes);
  const std::int64_t pieces = std::min(kPieces, (size_bytes + kPieceBytes - 1) / kPieceBytes);
  std::string piece(piece_bytes, '\0');
  std::uint64_t hash = kEmptyHash;
  for (std::int64_t index = 0; index < pieces; ++index) {
    const std::int64_t at = index == 0 ? 0 : (size_bytes - piece_bytes) * index / (pieces - 1);
    const ssize_t bytes = ::pread(file.number, piece.data(), piece.size(), at);
    if (bytes < 0) fail();
    hash = hash_bytes(std::string_view(piece).substr(0, bytes), hash);
  }
  return hash;
}

// Not by the time of modification, which a copy may take over from its original.
std::int64_t age_ns(const std::string& path) {
  struct stat file{};
  return ::stat(path.c_str(), &file) == 0 ? wall_ns() - ns_of(file.st_ctim) : 0;
}

bool has_settled(const std::string& path, std::int64_t quiet_ns, std::int64_t settle_ns) {
  if (settle_ns == 0) return true;
  return quiet_ns >= settle_ns && (quiet_ns >= kHeldOpenNs || !is_open_for_writing(path));
}

bool wait_until_settled(const std::string& source, const std::string& path, std::int64_t settle_ns,
                        const std::stop_token& stop) {
  std::optional<FileStamp> seen = file_stamp(path);
  std::int64_t seen_ns = steady_ns();
  const std::uint64_t inode = inode_of(path);
  bool has_told = false;
  // Our own clock bounds the wait where a file server's is ahead.
  const auto quiet_ns = [&] { return std::max(steady_ns() - seen_ns, age_ns(path)); };
  while (seen && !has_settled(path, quiet_ns(), settle_ns)) {
    if (!sleep_unless(stop, 50ms)) return false;
    // A writer that renames its files gives whole ones, perhaps too often for any to settle.
    if (inode_of(path) != inode && !is_open_for_writing(path)) break;
    const std::optional<FileStamp> before = std::exchange(seen, file_stamp(path));
    const bool has_changed = seen != before;
    if (has_changed) {
      seen_ns = steady_ns();
      settle_ns = std::max(settle_ns, kAfterGrowthNs);
    }
    if (!has_told && (has_changed || steady_ns() - seen_ns > kAfterGrowthNs)) {
      has_told = true;
      log(LogLevel::info, "source ", in_quotes(source),
          ": waiting for the file's writer; settle_s = 0 would read it as it is");
    }
  }
  return true;
}

}  // namespace penstock
