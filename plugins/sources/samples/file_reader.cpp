#include "plugins/sources/samples/file_reader.hpp"

#include "pipeline/api/log.hpp"
#include "plugins/sources/polled_file.hpp"

namespace penstock {
namespace {

class FileReader final : public Source {
 public:
  FileReader(const Setting& params, const BlockFormat& format)
      : format_(format), timeline_(params), file_(params) {}

  void run(Ingest& ingest, std::stop_token stop) override {
    while (read_through(ingest, stop) && file_.loop) {
    }
  }

 private:
  /// False if it was stopped before the end.
  bool read_through(Ingest& ingest, const std::stop_token& stop) {
    BlockWriter blocks(ingest, timeline_, format_, stop);
    PolledFile input(file_, ingest, stop, [&blocks] { blocks.flush(); });
    bool has_read = false;
    while (!stop.stop_requested() && blocks.is_open()) {
      const std::span<std::byte> room = blocks.place(0);
      const std::optional<std::size_t> bytes = input.read(room);
      if (!bytes) continue;
      if (*bytes == 0) {
        blocks.flush();
        check_end(has_read, blocks.odd_bytes());
        return true;
      }
      blocks.append(room.first(*bytes));
      has_read = true;
    }
    blocks.flush();
    return false;
  }

  void check_end(bool has_read, std::size_t odd_bytes) const {
    if (!has_read) throw SourceError(SourceState::failed, file_.name + " is empty");
    if (odd_bytes == 0) return;
    throw SourceError(SourceState::failed,
                      concat(file_.name, " ends in part of a sample, ", odd_bytes, " of its ",
                             sample_bytes(format_), " bytes; check format and channels"));
  }

  BlockFormat format_;
  Timeline timeline_;
  FileOptions file_;
};

}  // namespace

std::unique_ptr<Source> make_file_reader(const Setting& params, const BlockFormat& format) {
  return std::make_unique<FileReader>(params, format);
}

}  // namespace penstock
