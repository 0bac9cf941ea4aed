#include "plugins/sinks/jsonl/line_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <mutex>

#include "pipeline/api/log.hpp"
#include "pipeline/api/sink.hpp"
#include "pipeline/api/write_all.hpp"
#include "plugins/sinks/jsonl/contents.hpp"
#include "plugins/sinks/jsonl/written.hpp"

namespace penstock {
namespace {

namespace fs = std::filesystem;

/// Sinks on standard output have one descriptor, so `flock` does not keep them apart.
std::mutex standard_output_mutex;

/// The whole lines among the first `bytes`.
std::string_view lines_within(std::string_view lines, std::size_t bytes) {
  return lines.substr(0, lines.substr(0, bytes).rfind('\n') + 1);
}

}  // namespace

LineFile::LineFile(std::string path, Rotation rotation)
    : path_(std::move(path)), rotation_(rotation) {
  std::error_code absent;
  open(fs::is_fifo(path_, absent) ? O_NONBLOCK : 0);
  // Whoever has the lock has mended it already, and a reload must not wait for them.
  if (is_regular() && path_ != kStandardOutput && ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0) {
    if (refresh()) mend_last_line();
    unlock();
  }
}

LineFile::~LineFile() {
  close();
}

void LineFile::wait_for_reader() {
  if (descriptor_ >= 0) return;
  log(LogLevel::info, path_, ": waiting for a reader");
  open();
}

std::size_t LineFile::append(std::string_view lines, std::size_t count) {
  std::unique_lock guard(standard_output_mutex, std::defer_lock);
  if (path_ == kStandardOutput) guard.lock();
  std::size_t done = 0;
  try {
    while (done < lines.size()) {
      lock();
      done += append_some(lines.substr(done));
      unlock();
    }
  } catch (const std::exception&) {
    unlock();
    if (done == 0) throw;  // Otherwise the next call meets the same error, and reports it.
  }
  return done == lines.size() ? count : std::ranges::count(lines.substr(0, done), '\n');
}

std::vector<std::uint64_t> LineFile::find_written(std::uint64_t series, std::uint64_t from) {
  if (!is_regular() || path_ == kStandardOutput) return {};
  try {
    lock();
    mend_last_line();
    std::vector<std::uint64_t> numbers = find_written_lines(path_, series, from);
    unlock();
    return numbers;
  } catch (const std::exception&) {
    unlock();
    throw;
  }
}

std::size_t LineFile::append_some(std::string_view lines) {
  if (is_regular()) {
    mend_last_line();
    const std::uint64_t taken = *size_bytes_ + (ends_mid_line_ ? 1 : 0);
    const std::uint64_t room = rotation_.max_bytes - std::min(taken, rotation_.max_bytes);
    const std::size_t first_line_bytes = lines.find('\n') + 1;
    if (taken > 0 && first_line_bytes > room) {
      rotate();
      return 0;
    }
    lines = lines_within(lines, std::max(room, first_line_bytes));
  }
  if (ends_mid_line_) {
    if (const int error = write_all(descriptor_, "\n").error) fail("write to", error);
    ends_mid_line_ = false;
    if (size_bytes_) ++*size_bytes_;
  }
  const auto [bytes, error] = write_all(descriptor_, lines);
  const std::size_t whole = lines_within(lines, bytes).size();
  if (whole < bytes) ends_mid_line_ = !take_back(bytes - whole);
  if (whole == 0) fail("write to", error);
  if (size_bytes_) *size_bytes_ += whole;
  return whole;
}

void LineFile::open(int flags) {
  if (path_ == kStandardOutput) {
    descriptor_ = STDOUT_FILENO;
  } else {
    std::error_code error;
    fs::create_directories(fs::path(path_).parent_path(), error);
    if (error) fail("make the folder of", error.value());
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | flags, 0666);
    if (descriptor_ < 0 && errno == ENXIO && (flags & O_NONBLOCK) != 0) return;
  }
  if (descriptor_ < 0 || ::fstat(descriptor_, &status_) != 0) fail("open", errno);
  if (is_regular() && path_ != kStandardOutput && contents_of(path_) == Contents::binary) {
    close();
    throw UnfitPath(concat("cannot append to ", path_, ": it is not UTF-8 text"));
  }
}

void LineFile::close() {
  if (descriptor_ >= 0 && path_ != kStandardOutput) ::close(descriptor_);
  descriptor_ = -1;
  size_bytes_.reset();
}

void LineFile::lock() {
  if (descriptor_ < 0) open();
  // The lock of a device such as /dev/null would be the whole machine's.
  if (!is_regular() && !S_ISFIFO(status_.st_mode)) return;
  // A file system that has no locks still serves a single writer.
  ::flock(descriptor_, LOCK_EX);
  while (is_regular() && !refresh()) {
    close();
    open();
    ::flock(descriptor_, LOCK_EX);
  }
}

void LineFile::unlock() const {
  if (descriptor_ >= 0) ::flock(descriptor_, LOCK_UN);
}

bool LineFile::refresh() {
  if (path_ == kStandardOutput) {
    // After the shell's >, it would write over what others have added.
    status_.st_size = ::lseek(descriptor_, 0, SEEK_END);
    return true;
  }
  struct stat now{};
  if (::stat(path_.c_str(), &now) != 0) {
    if (errno != ENOENT) fail("open", errno);
    return false;
  }
  if (now.st_dev != status_.st_dev || now.st_ino != status_.st_ino) return false;
  status_ = now;
  return true;
}

void LineFile::mend_last_line() {
  const auto size = static_cast<std::uint64_t>(status_.st_size);
  const bool is_ours = path_ != kStandardOutput;
  // Those who share standard output, such as the log, take no lock and may be in mid-line.
  if (size_bytes_ && (size_bytes_ == size || !is_ours)) return;
  const LastLine last = LastLine::of(is_ours ? path_ : "/dev/stdout", size);
  size_bytes_ = size;
  ends_mid_line_ = last.is_open || last.torn_bytes > 0;
  // Nor do other programs, so the file must not have grown meanwhile.
  if (last.torn_bytes > 0 && is_ours && ::lseek(descriptor_, 0, SEEK_END) == status_.st_size &&
      ::ftruncate(descriptor_, static_cast<off_t>(size - last.torn_bytes)) == 0) {
    log(LogLevel::warn, path_, ": removed ", last.torn_bytes, " bytes of an unfinished record");
    size_bytes_ = size - last.torn_bytes;
    ends_mid_line_ = last.is_open;
  }
}

void LineFile::rotate() {
  std::error_code error;
  // The file moves and not a link to it, or its other names would stay with the old one.
  const std::string path = fs::canonical(path_, error);
  if (error) fail("rotate", error.value());
  const auto name = [&](std::int64_t age) { return age == 0 ? path : concat(path, '.', age); };
  std::int64_t files = 0;
  while (fs::exists(name(files), error)) ++files;
  for (std::int64_t age = files - 1; age >= 0; --age) {
    if (rotation_.keep && age >= *rotation_.keep && contents_of(name(age)) == Contents::records) {
      fs::remove(name(age), error);
    } else {
      fs::rename(name(age), name(age + 1), error);
    }
    if (error) fail("rotate", error.value());
  }
  close();
}

bool LineFile::take_back(std::size_t bytes) const {
  const off_t end = ::lseek(descriptor_, 0, SEEK_CUR);
  const off_t start = end - static_cast<off_t>(bytes);
  return is_regular() && ::lseek(descriptor_, 0, SEEK_END) == end &&
         ::ftruncate(descriptor_, start) == 0 && ::lseek(descriptor_, start, SEEK_SET) == start;
}

void LineFile::fail(const char* action, int error) {
  const std::string message =
      concat("cannot ", action, ' ', path_ == kStandardOutput ? "standard output" : path_, ": ",
             std::generic_category().message(error));
  if (error == EPIPE) throw SinkClosed(message);
  // Closing gives back the room of a file that was deleted to make some.
  if (is_regular() && path_ != kStandardOutput) close();
  constexpr std::array kOfThePath{EACCES, EPERM,        EEXIST, EISDIR, ENOTDIR,
                                  ELOOP,  ENAMETOOLONG, EINVAL, EILSEQ};
  if (std::ranges::count(kOfThePath, error) > 0) throw UnfitPath(message);
  if (is_disk_trouble(error)) throw SinkWaits(message);
  throw std::runtime_error(message);
}

}  // namespace penstock
