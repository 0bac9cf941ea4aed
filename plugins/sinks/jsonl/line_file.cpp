#include "plugins/sinks/jsonl/line_file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <mutex>

#include "pipeline/api/log.hpp"
#include "pipeline/api/sink.hpp"

namespace penstock {
namespace {

namespace fs = std::filesystem;

/// A pipe takes a long write in pieces, between which another sink's could land.
std::mutex standard_output_mutex;

struct Written {
  std::size_t bytes = 0;
  int error = 0;
};

Written write_all(int descriptor, std::string_view text) {
  std::size_t done = 0;
  while (done < text.size()) {
    const ssize_t step = ::write(descriptor, text.data() + done, text.size() - done);
    if (step >= 0) {
      done += static_cast<std::size_t>(step);
    } else if (errno == EAGAIN) {  // Whoever started us may have left the pipe non-blocking.
      pollfd room{.fd = descriptor, .events = POLLOUT};
      ::poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return {done, errno};
    }
  }
  return {done, 0};
}

bool lacks_last_line_break(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  char last = '\n';
  file.seekg(-1, std::ios::end).get(last);
  return last != '\n';
}

}  // namespace

LineFile::LineFile(std::string path) : path_(std::move(path)) {
  open();
}

LineFile::~LineFile() {
  close();
}

std::size_t LineFile::append(std::string_view lines) {
  std::unique_lock lock(standard_output_mutex, std::defer_lock);
  if (path_ == kStandardOutput) lock.lock();
  if (descriptor_ < 0) open();
  if (ends_mid_line_) {
    if (const int error = write_all(descriptor_, "\n").error) fail("write to", error);
    ends_mid_line_ = false;
  }

  const auto [bytes, error] = write_all(descriptor_, lines);
  const std::string_view whole = lines.substr(0, lines.substr(0, bytes).rfind('\n') + 1);
  if (whole.size() < bytes) ends_mid_line_ = !take_back(bytes - whole.size());
  if (whole.empty()) fail("write to", error);
  if (is_regular_) size_bytes_ += whole.size();
  return static_cast<std::size_t>(std::ranges::count(whole, '\n'));
}

void LineFile::rotate(std::optional<std::int64_t> keep) {
  const auto name = [&](std::int64_t age) { return age == 0 ? path_ : concat(path_, '.', age); };
  close();
  std::error_code error;
  std::int64_t files = 0;
  while (fs::exists(name(files), error)) ++files;
  for (std::int64_t age = files - 1; age >= 0; --age) {
    if (keep && age >= *keep) {
      fs::remove(name(age), error);
    } else {
      fs::rename(name(age), name(age + 1), error);
    }
    if (error) fail("rotate", error.value());
  }
  open();
}

void LineFile::open() {
  if (path_ == kStandardOutput) {
    descriptor_ = STDOUT_FILENO;
  } else {
    std::error_code error;
    fs::create_directories(fs::path(path_).parent_path(), error);
    if (error) fail("make the folder of", error.value());
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  }
  struct stat status{};
  if (descriptor_ < 0 || ::fstat(descriptor_, &status) != 0) fail("open", errno);
  is_regular_ = S_ISREG(status.st_mode);
  if (is_regular_) {
    size_bytes_ = static_cast<std::uint64_t>(status.st_size);
    ends_mid_line_ = lacks_last_line_break(path_ == kStandardOutput ? "/dev/stdout" : path_);
  }
}

void LineFile::close() {
  if (descriptor_ >= 0 && path_ != kStandardOutput) ::close(descriptor_);
  descriptor_ = -1;
  size_bytes_ = 0;
}

bool LineFile::take_back(std::size_t bytes) const {
  const off_t end = ::lseek(descriptor_, 0, SEEK_CUR);
  const off_t start = end - static_cast<off_t>(bytes);
  return is_regular_ && ::lseek(descriptor_, 0, SEEK_END) == end &&
         ::ftruncate(descriptor_, start) == 0 && ::lseek(descriptor_, start, SEEK_SET) == start;
}

void LineFile::fail(const char* action, int error) {
  const std::string message =
      concat("cannot ", action, ' ', path_ == kStandardOutput ? "standard output" : path_, ": ",
             std::generic_category().message(error));
  if (error == EPIPE) throw SinkClosed(message);
  if (is_regular_) close();
  throw std::runtime_error(message);
}

}  // namespace penstock
