#include "plugins/sinks/clips/clip_store.hpp"

#include <glib.h>

#include <ctime>
#include <fstream>
#include <iomanip>
#include <map>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/api/source_path.hpp"
#include "plugins/sources/gstreamer/handles.hpp"

namespace penstock {
namespace {

namespace fs = std::filesystem;

constexpr const char* kEnding = ".mp4";
/// Enough for a header whose mark has the longest of paths.
constexpr std::size_t kHeaderBytes = 16 << 10;
/// Looking for each clip again takes time in step with their number.
constexpr std::int64_t kCheckEveryNs = 60 * kNsPerSecond;

}  // namespace

void ClipStore::scan() {
  std::map<std::pair<fs::file_time_type, std::string>, std::uint64_t> found;
  // A camera's folder may be a link to another disk. Deeper links could lead anywhere, or in
  // circles.
  for (const fs::directory_entry& camera : fs::directory_iterator(folder_)) {
    std::error_code not_a_folder;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(
             camera, fs::directory_options::skip_permission_denied, not_a_folder)) {
      if (entry.path().extension() != kEnding || !is_ours(entry.path())) continue;
      found.emplace(std::pair(entry.last_write_time(), entry.path().string()), entry.file_size());
    }
  }
  for (const auto& [key, bytes] : found) {
    clips_.push_back({key.second, bytes});
    stored_bytes_ += bytes;
  }
}

fs::path ClipStore::path_for(std::string_view source, std::int64_t time_ns) const {
  using namespace std::chrono;
  const auto whole = floor<seconds>(nanoseconds(time_ns));
  const std::time_t time = whole.count();
  std::tm utc{};
  gmtime_r(&time, &utc);
  // ISO 8601 without the colons, which many shares and memory cards refuse.
  return folder_ / as_path(source) /
         concat(std::put_time(&utc, "%Y%m%dT%H%M%S."), std::setfill('0'), std::setw(3),
                floor<milliseconds>(nanoseconds(time_ns) - whole).count(), 'Z', kEnding);
}

/// A release that changes the mark changes its version too, and this one leaves those clips alone.
std::string ClipStore::mark_of(const fs::path& path) const {
  const gst::Handle<gchar> place(
      g_uri_escape_string(path.lexically_relative(folder_).c_str(), "/", FALSE));
  return concat("penstock clip, version 1, <", place.get(), '>');
}

bool ClipStore::is_ours(const fs::path& path) const {
  if (std::error_code ignored; !fs::is_regular_file(fs::symlink_status(path, ignored)))
    return false;
  std::string header(kHeaderBytes, '\0');
  std::ifstream(path, std::ios::binary).read(header.data(), std::ssize(header));
  return header.find(mark_of(path)) != std::string::npos;
}

void ClipStore::reserve(std::uint64_t bytes) {
  reserved_bytes_ += bytes;
  const auto is_over = [this] { return stored_bytes_ + reserved_bytes_ > max_bytes_; };
  if (is_over()) forget_missing();
  for (; is_over() && !clips_.empty(); clips_.pop_front()) {
    const Stored& oldest = clips_.front();
    std::error_code error;
    if (is_ours(oldest.path)) fs::remove(oldest.path, error);
    if (error) log(LogLevel::warn, "cannot delete the clip ", oldest.path, ": ", error.message());
    stored_bytes_ -= oldest.bytes;
  }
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
  std::error_code error;
  const std::uint64_t bytes = fs::file_size(path, error);
  if (error || bytes == 0) return;
  clips_.push_back({path, bytes});
  stored_bytes_ += bytes;
}

}  // namespace penstock
