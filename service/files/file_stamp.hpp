#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>

// What can be told about an input file from outside: whether it has changed, and whether its writer
// is done. Any thread may call these.

namespace penstock {

/// It has no inode and no device, so it outlasts a remount.
struct FileStamp {
  std::int64_t size_bytes = 0;
  std::int64_t modified_ns = 0;

  bool operator==(const FileStamp&) const = default;
};

/// Null unless `path` is a regular file, and not the one that our standard output goes to.
std::optional<FileStamp> file_stamp(const std::string& path);

/// It changes when another file is renamed to `path`. 0 if there is none.
std::uint64_t inode_of(const std::string& path);

/// A hash of 128 KiB that are spread over the first `size_bytes` of the file, or of them all if
/// they are fewer. Throws `SourceError`.
std::uint64_t sample_hash(const std::string& path, std::int64_t size_bytes);

/// By the file system's clock: for how long nothing has happened to the file.
std::int64_t age_ns(const std::string& path);

/// Whether a process is known to have the regular file `path` open for writing. The kernel tells
/// only the file's owner and root, and not on NFS or SMB.
bool is_open_for_writing(const std::string& path);

/// Whether a file that has stayed as it is for `quiet_ns` may be read. One that a process is known
/// to have open for writing needs longer than `settle_ns`, unless that is 0.
bool has_settled(const std::string& path, std::int64_t quiet_ns, std::int64_t settle_ns);

/// Waits for that, and logs a long wait under the name `source`. False if it is stopped first.
bool wait_until_settled(const std::string& source, const std::string& path, std::int64_t settle_ns,
                        const std::stop_token& stop);

}  // namespace penstock
