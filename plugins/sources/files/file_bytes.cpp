#include "plugins/sources/files/file_bytes.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sources/files/declared_length.hpp"
#include "plugins/sources/input_file.hpp"

namespace penstock {
namespace {

constexpr std::size_t kPieceBytes = 64 << 10;
constexpr std::size_t kHeadBytes = 4096;

std::string_view first_letters(FileBytes& bytes) {
  constexpr std::size_t kMostBlanks = 16;
  constexpr std::string_view kBlanksAndMark = " \t\r\n\xef\xbb\xbf";
  const std::size_t first = bytes.peek(kMostBlanks).find_first_not_of(kBlanksAndMark);
  return first == std::string_view::npos ? "" : bytes.peek(first + 8).substr(first);
}

/// Such as a playlist of HLS or DASH, or a session's description.
bool names_other_uris(std::string_view start) {
  return std::ranges::any_of(std::array{"#EXTM3U", "<?xml", "<MPD", "<Smooth", "v=0"},
                             [&](const char* sign) { return start.starts_with(sign); });
}

}  // namespace

std::unique_ptr<FileBytes> FileBytes::open(gst::Input& input, std::string_view media,
                                           Ingest& ingest, const std::stop_token& stop) {
  if (!input.may_be_file) return nullptr;
  std::unique_ptr<FileBytes> bytes;
  try {
    bytes = std::make_unique<FileBytes>(input, media, stop);
    if (bytes->peek(1).empty() && !stop.stop_requested()) {
      throw SourceError(SourceState::failed, bytes->name() + " is empty");
    }
  } catch (const SourceError&) {
    // A camera that is down at the start must be tried again.
    input.was_down = input.may_be_http_camera() && !input.live;
    if (input.was_down) ingest.set_live();
    throw;
  }
  if (stop.stop_requested()) return bytes;
  // A camera's pictures may go by a photo's name.
  if (bytes->download_ && !bytes->download_->length()) bytes->ending_.clear();
  const bool can_open_again = input.is_remote() || (bytes->length() && !input.path.empty());
  const std::string_view start = first_letters(*bytes);
  const bool is_playlist = can_open_again && names_other_uris(start);
  input.may_be_file = !is_playlist && !(input.is_remote() && start.starts_with("--"));
  if (input.was_down && input.may_be_file) {
    input.may_be_file = bytes->download_->length().has_value();
    input.live = !input.may_be_file;
    if (input.may_be_file) ingest.media().set_finite();
  }
  return is_playlist ? nullptr : std::move(bytes);
}

FileBytes::FileBytes(const gst::Input& input, std::string_view media, std::stop_token stop)
    : stop_(std::move(stop)), ending_(input.ending()) {
  if (input.is_remote()) {
    name_ = "the server's file";
    download_.emplace(input, media, stop_);
    return;
  }
  name_ = input.path.empty() ? "standard input" : input.path;
  if (!input.path.empty()) check_input_file(input.path);
  // Without O_NONBLOCK, opening a FIFO waits for its writer, and nothing could stop that.
  file_.emplace(input.path.empty()
                    ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                    : ::open(name_.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC),
                "read " + name_);
  take_up_file("");
}

FileBytes::FileBytes(const Descriptor& file, std::string name, std::string_view already_read,
                     std::stop_token stop)
    : stop_(std::move(stop)), name_(std::move(name)) {
  file_.emplace(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0), "read " + name_);
  take_up_file(already_read);
}

void FileBytes::take_up_file(std::string_view already_read) {
  if (struct stat status{}; ::fstat(file_->get(), &status) == 0 && S_ISREG(status.st_mode)) {
    start_ = ::lseek(file_->get(), 0, SEEK_CUR) - std::ssize(already_read);
    length_ = status.st_size - start_;
  } else {
    waiter_.emplace(stop_);
    unread_ = already_read;
    head_ = already_read.substr(0, kHeadBytes);
  }
}

std::string_view FileBytes::peek(std::size_t count) {
  if (length_) {
    if (head_.size() < count) head_ = read_at(0, std::max(count, kHeadBytes));
    return std::string_view(head_).substr(0, count);
  }
  while (unread_.size() < count) {
    const std::string piece = next_piece();
    if (piece.empty()) break;
    unread_ += piece;
  }
  return std::string_view(unread_).substr(0, count);
}

std::size_t FileBytes::read(std::span<std::byte> room) {
  if (is_stopped()) return 0;
  std::size_t count = 0;
  if (length_) {
    // What a writer adds meanwhile is left out, so the file is read as it was when it was opened.
    const auto left = static_cast<std::size_t>(std::max<std::int64_t>(*length_ - position_, 0));
    const ssize_t got =
        ::pread(file_->get(), room.data(), std::min(room.size(), left), start_ + position_);
    if (got < 0 && left > 0) throw system_failure(SourceState::failed, "read " + name_);
    count = std::max<ssize_t>(got, 0);
  } else {
    if (unread_.empty()) unread_ = next_piece();
    count = unread_.copy(reinterpret_cast<char*>(room.data()), room.size());
    unread_.erase(0, count);
  }
  position_ += static_cast<std::int64_t>(count);
  return count;
}

std::string FileBytes::next_piece() {
  std::string piece;
  if (download_) piece = download_->next();
  while (!download_ && !is_stopped()) {
    if (!waiter_->wait(*file_, 3600 * kNsPerSecond)) continue;
    piece.resize(kPieceBytes);
    const ssize_t got = ::read(file_->get(), piece.data(), piece.size());
    if (got < 0 && errno != EAGAIN && errno != EINTR) {
      throw system_failure(SourceState::failed, "read " + name_);
    }
    piece.resize(std::max<ssize_t>(got, 0));
    if (got >= 0) break;
  }
  head_.append(piece, 0, kHeadBytes - head_.size());
  return piece;
}

void FileBytes::spool() {
  const std::string folder = std::filesystem::temp_directory_path();
  const std::string action =
      concat("keep ", name_, ", which cannot be read in one go, in ", folder);
  std::string path = folder + "/penstock-XXXXXX";
  const Descriptor copy(::mkostemp(path.data(), O_CLOEXEC), action);
  ::unlink(path.c_str());
  std::int64_t length = 0;
  for (; !unread_.empty() || !(unread_ = next_piece()).empty();) {
    const ssize_t written = ::write(copy.get(), unread_.data(), unread_.size());
    if (written < 0) throw system_failure(SourceState::failed, action);
    unread_.erase(0, written);
    length += written;
  }
  download_.reset();
  waiter_.reset();
  file_.emplace(::fcntl(copy.get(), F_DUPFD_CLOEXEC, 0), action);
  length_ = length;
}

std::string FileBytes::read_at(std::uint64_t position, std::size_t count) {
  if (!length_) return position < head_.size() ? head_.substr(position, count) : "";
  std::string bytes(count, '\0');
  const ssize_t got =
      ::pread(file_->get(), bytes.data(), count, start_ + static_cast<off_t>(position));
  bytes.resize(std::max<ssize_t>(got, 0));
  return bytes;
}

void FileBytes::check_not_truncated() {
  // A demuxer may stop before the end, and only a pipe that has ended has a known length.
  if (!length_ && (is_stopped() || !unread_.empty() || !(unread_ = next_piece()).empty())) return;
  const auto length = static_cast<std::uint64_t>(length_.value_or(position_));
  const std::uint64_t declared = declared_length(
      [this](std::uint64_t at, std::size_t count) { return read_at(at, count); }, length);
  if (declared <= length) return;
  if (declared == kLongerByAnUnknownAmount) {
    throw SourceError(SourceState::failed,
                      name_ + " is truncated or damaged: it has no proper end");
  }
  throw SourceError(SourceState::failed, concat(name_, " is truncated: it has ", length,
                                                " bytes of at least ", declared));
}

}  // namespace penstock
