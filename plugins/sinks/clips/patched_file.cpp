#include "plugins/sinks/clips/patched_file.hpp"

#include <fcntl.h>

#include <stdexcept>

#include "pipeline/api/sink.hpp"

namespace penstock {

// Without `O_NONBLOCK`, a pipe of that name would keep the sink's thread for ever.
PatchedFile::PatchedFile(const std::filesystem::path& wanted, std::string_view companion)
    : file_(wanted, companion),
      descriptor_(::open(path().c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC), "open a clip") {}

void PatchedFile::write(std::uint64_t at, std::span<const std::byte> bytes) const {
  if (held_.empty() && try_write(at, bytes) == 0) return;
  held_.push_back({at, {bytes.begin(), bytes.end()}});
}

void PatchedFile::catch_up() {
  for (; !held_.empty(); held_.pop_front()) {
    if (const int error = try_write(held_.front().at, held_.front().bytes)) {
      throw SinkWaits(cannot_write(path(), error));
    }
  }
}

int PatchedFile::try_write(std::uint64_t at, std::span<const std::byte> bytes) const {
  const int error = write_at(descriptor_.get(), at, bytes);
  if (error != 0 && !is_disk_trouble(error)) throw std::runtime_error(cannot_write(path(), error));
  return error;
}

}  // namespace penstock
