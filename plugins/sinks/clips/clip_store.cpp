#include "plugins/sinks/clips/clip_store.hpp"

#include <glib.h>
#include <sys/stat.h>

#include <fstream>
#include <map>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/api/source_path.hpp"
#include "plugins/sinks/recording/paths.hpp"
#include "plugins/sources/gstreamer/handles.hpp"

namespace penstock {
namespace {

namespace fs = std::filesystem;

/// Enough for a header whose mark has the longest of paths.
constexpr std::size_t kHeaderBytes = 16 << 10;
/// Looking for each clip again takes time in step with their number.
constexpr std::int64_t kCheckEveryNs = 60 * kNsPerSecond;
/// Some file systems take a while to show what a deletion has freed.
constexpr std::int64_t kAfterDeletingNs = kNsPerSecond;
/// What is kept free must hold all that is written in that time.
constexpr std::uint64_t kFreeBytes = 256 << 20;

std::uint64_t lacking_bytes(const fs::path& folder) {
  std::error_code error;
  const fs::space_info disk = fs::space(folder, error);
  const std::uint64_t wanted = std::min<std::uint64_t>(kFreeBytes, disk.capacity / 16);
  return error || disk.available >= wanted ? 0 : wanted - disk.available;
}

/// 0 if there is no such file.
dev_t disk_of(const fs::path& path) {
  struct stat file{};
  return ::stat(path.c_str(), &file) == 0 ? file.st_dev : 0;
}

/// 0 if there is no such file.
std::uint64_t size_of(const fs::path& path) {
  std::error_code error;
  const std::uint64_t bytes = fs::file_size(path, error);
  return error ? 0 : bytes;
}

std::uint64_t size_with_sidecar(const fs::path& clip) {
  return size_of(clip) + size_of(ClipStore::sidecar_of(clip));
}

void remove_sidecar(const fs::path& clip) {
  std::error_code ignored;
  if (const fs::path sidecar = ClipStore::sidecar_of(clip); !sidecar.empty())
    fs::remove(sidecar, ignored);
}

bool is_plain_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(fs::symlink_status(path, ignored));
}

}  // namespace

fs::path ClipStore::sidecar_of(const fs::path& clip) {
  const bool has_samples = clip.extension() == kWav || clip.extension() == kSigmfData;
  return has_samples ? fs::path(clip).replace_extension(kSidecar) : fs::path();
}

void ClipStore::scan() {
  if (is_scanned_) return;
  prepare_folder(folder_);
  std::map<std::pair<fs::file_time_type, std::string>, std::uint64_t> found;
  // A camera's folder may be a link to another disk. Deeper links could lead anywhere, or in
  // circles.
  for (const fs::directory_entry& camera : fs::directory_iterator(folder_)) {
    std::error_code not_a_folder;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(
             camera, fs::directory_options::skip_permission_denied, not_a_folder)) {
      if (!is_ours(entry.path())) continue;
      found.emplace(std::pair(entry.last_write_time(), entry.path().string()),
                    size_with_sidecar(entry.path()));
    }
  }
  for (const auto& [key, bytes] : found) {
    clips_.push_back({key.second, bytes});
    stored_bytes_ += bytes;
  }
  is_scanned_ = true;
}

fs::path ClipStore::path_for(std::string_view source, std::int64_t time_ns,
                             std::string_view ending) {
  scan();
  // ISO 8601 without the colons, which many shares and memory cards refuse.
  return folder_ / as_path(source) / concat(utc_text(time_ns, "%Y%m%dT%H%M%S", 3), ending);
}

/// A release that changes the mark changes its version too, and this one leaves those clips alone.
std::string ClipStore::mark_of(const fs::path& path) const {
  const gst::Handle<gchar> place(
      g_uri_escape_string(path.lexically_relative(folder_).c_str(), "/", FALSE));
  return concat("penstock clip, version 1, <", place.get(), '>');
}

bool ClipStore::is_ours(const fs::path& path) const {
  const fs::path marked = path.extension() == kMp4 ? path : sidecar_of(path);
  if (!is_plain_file(marked) || !is_plain_file(path)) return false;
  std::string header(kHeaderBytes, '\0');
  std::ifstream(marked, std::ios::binary).read(header.data(), std::ssize(header));
  return header.find(mark_of(path)) != std::string::npos;
}

void ClipStore::reserve(std::uint64_t bytes) {
  reserved_bytes_ += bytes;
  const auto is_over = [this] { return stored_bytes_ + reserved_bytes_ > max_bytes_; };
  if (is_over()) forget_missing();
  while (is_over() && !clips_.empty()) remove(clips_.begin());
}

void ClipStore::keep_disk_free(std::string_view source) try {
  if (steady_ns() < next_disk_check_ns_) return;
  const fs::path own = folder_ / as_path(source);
  const fs::path& place = disk_of(own) != 0 ? own : folder_;
  const std::uint64_t lacking = lacking_bytes(place);
  if (lacking == 0) return;
  next_disk_check_ns_ = steady_ns() + kAfterDeletingNs;
  scan();
  forget_missing();
  most_stored_bytes_ = std::max(most_stored_bytes_, stored_bytes_);
  const std::uint64_t before = stored_bytes_;
  const dev_t disk = disk_of(place);
  for (auto clip = clips_.begin(); clip != clips_.end() && before - stored_bytes_ < lacking &&
                                   stored_bytes_ - clip->bytes >= most_stored_bytes_ / 2;) {
    clip = disk_of(clip->path) == disk ? remove(clip) : std::next(clip);
  }
  if (stored_bytes_ == before || !full_log_.is_due()) return;
  log(LogLevel::warn, "the disk of ", place.string(), " is nearly full, so its oldest clips go");
} catch (const std::runtime_error&) {
  return;  // The clip meets the same fault, and reports it.
}

std::deque<ClipStore::Stored>::iterator ClipStore::remove(
    const std::deque<Stored>::iterator& clip) {
  std::error_code error;
  if (is_ours(clip->path) && fs::remove(clip->path, error)) remove_sidecar(clip->path);
  if (error) log(LogLevel::warn, "cannot delete the clip ", clip->path, ": ", error.message());
  stored_bytes_ -= clip->bytes;
  return clips_.erase(clip);
}

/// The room of clips that someone else took away is used before any more are deleted.
void ClipStore::forget_missing() {
  if (steady_ns() < next_check_ns_) return;
  std::erase_if(clips_, [this](const Stored& clip) {
    std::error_code error;
    const bool is_missing = !fs::exists(clip.path, error) && !error;
    if (is_missing) stored_bytes_ -= clip.bytes;
    return is_missing;
  });
  next_check_ns_ = steady_ns() + kCheckEveryNs;
}

void ClipStore::settle(const fs::path& path, std::uint64_t reserved_bytes) {
  reserved_bytes_ -= reserved_bytes;
  if (std::error_code ignored; fs::file_size(path, ignored) == 0) remove_sidecar(path);
  if (size_of(path) == 0) return;
  const std::uint64_t bytes = size_with_sidecar(path);
  clips_.push_back({path, bytes});
  stored_bytes_ += bytes;
}

}  // namespace penstock
