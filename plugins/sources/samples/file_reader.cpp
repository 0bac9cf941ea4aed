#include "plugins/sources/samples/file_reader.hpp"

#include <unistd.h>

#include <cerrno>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sources/descriptor.hpp"
#include "plugins/sources/input_file.hpp"

namespace penstock {
namespace {

class FileReader final : public Source {
 public:
  FileReader(const Setting& params, const BlockFormat& format)
      : format_(format),
        timeline_(params),
        is_standard_input_(params["uri"].text() == "-"),
        name_(is_standard_input_ ? "standard input" : params["uri"].text()),
        loop_(params["loop"].boolean() && !is_standard_input_),
        stall_timeout_s_(params["stall_timeout_s"].real()) {}

  void run(Ingest& ingest, std::stop_token stop) override {
    while (read_through(ingest, stop) && loop_) {
    }
  }

 private:
  /// False if it was stopped before the end.
  bool read_through(Ingest& ingest, const std::stop_token& stop) {
    const Descriptor input = open_for_polling(name_, is_standard_input_);
    const Waiter waiter(stop);
    BlockWriter blocks(ingest, timeline_, format_, stop);
    bool has_read = false;
    bool is_stalled = false;
    while (!stop.stop_requested() && blocks.is_open()) {
      if (!waiter.wait(input, to_ns(stall_timeout_s_))) {
        // No sooner, so that a pipe's blocks do not depend on how its writer is scheduled.
        blocks.flush();
        if (!stop.stop_requested() && !std::exchange(is_stalled, true)) {
          report_stall(ingest, stall_timeout_s_);
        }
        continue;
      }
      const std::span<std::byte> room = blocks.place(0);
      const ssize_t bytes = ::read(input.get(), room.data(), room.size());
      if (bytes > 0) {
        blocks.append(room.first(bytes));
        has_read = true;
        is_stalled = false;
      } else if (bytes == 0) {
        blocks.flush();
        check_end(has_read, blocks.odd_bytes());
        return true;
      } else if (errno != EAGAIN && errno != EINTR) {
        const SourceError failure = system_failure(SourceState::failed, "read " + name_);
        blocks.flush();
        throw SourceError(failure);
      }
    }
    blocks.flush();
    return false;
  }

  void check_end(bool has_read, std::size_t odd_bytes) const {
    if (!has_read) throw SourceError(SourceState::failed, name_ + " is empty");
    if (odd_bytes == 0) return;
    throw SourceError(SourceState::failed,
                      concat(name_, " ends in part of a sample, ", odd_bytes, " of its ",
                             sample_bytes(format_), " bytes; check format and channels"));
  }

  BlockFormat format_;
  Timeline timeline_;
  bool is_standard_input_;
  std::string name_;
  bool loop_;
  double stall_timeout_s_;
};

}  // namespace

std::unique_ptr<Source> make_file_reader(const Setting& params, const BlockFormat& format) {
  return std::make_unique<FileReader>(params, format);
}

}  // namespace penstock
