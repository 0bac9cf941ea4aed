#include <algorithm>
#include <map>
#include <set>

#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "pipeline/api/source_path.hpp"
#include "plugins/sinks/jsonl/line_file.hpp"
#include "plugins/sinks/record_json.hpp"
#include "plugins/sinks/recording/paths.hpp"

namespace penstock {
namespace {

constexpr std::size_t kMaxOpenFiles = 256;
/// Enough to make the cost of a system call vanish, and little enough to stay in the cache.
constexpr std::size_t kWriteBytes = std::size_t{256} << 10;

class JsonlSink final : public Sink {
 public:
  explicit JsonlSink(const Setting& params)
      : path_(params["path"].text()), per_source_(path_.find(kSourceField) != std::string::npos) {
    if (const Setting& rotate_mb = params["rotate_mb"]; rotate_mb.is_set()) {
      if (path_ == kStandardOutput) {
        throw SettingError("rotate_mb", "needs a path: standard output cannot be rotated");
      }
      rotation_.max_bytes = static_cast<std::uint64_t>(rotate_mb.real() * (1 << 20));
    } else if (params["keep"].is_set()) {
      throw SettingError("keep", "needs rotate_mb");
    }
    if (params["keep"].is_set()) rotation_.keep = params["keep"].integer();
  }

  void open(SinkHost& host) override {
    host_ = &host;
    if (per_source_) {
      prepare_fixed_folder(path_);
    } else {
      file_of({});
    }
  }

  void begin() override {
    if (!per_source_) file_of({}).wait_for_reader();
  }

  std::size_t write(std::span<const Record> records) override {
    std::size_t written = 0;
    try {
      while (written < records.size()) written += write_some(records.subspan(written));
    } catch (const std::exception&) {
      if (written == 0) throw;  // Otherwise the next call meets the same error, and reports it.
    }
    return written;
  }

  void end_source(const SourceInfo& source) override { note_fit(source); }

  void close() override { files_.clear(); }

 private:
  struct OpenFile {
    OpenFile(std::string path, Rotation rotation) : file(std::move(path), rotation) {}

    LineFile file;
    std::uint64_t last_use = 0;
  };

  /// Writes the first record, and those after it that go to the same file.
  std::size_t write_some(std::span<const Record> records) {
    const SourceInfo* source = records.front().source;
    lines_.clear();
    for (const Record& record : records) {
      if (lines_.size() >= kWriteBytes || (per_source_ && record.source != source)) break;
      append_json(lines_, record);
      lines_ += '\n';
    }
    return per_source_ ? append_own(*source) : file_of({}).append(lines_);
  }

  /// An exception would make the other sources' records wait behind these, and be dropped with
  /// them.
  std::size_t append_own(const SourceInfo& source) {
    try {
      const std::size_t written = file_of(source.name).append(lines_);
      note_fit(source);
      return written;
    } catch (const UnfitPath& error) {
      if (unfit_.insert(source.instance).second) {
        log(LogLevel::error, "sink ", host_->name(), " leaves out source ", source.name, ": ",
            error.what());
      }
      const auto lost = static_cast<std::size_t>(std::ranges::count(lines_, '\n'));
      host_->set_reachable(false);
      host_->count_failed(lost);
      return lost;
    }
  }

  void note_fit(const SourceInfo& source) {
    if (unfit_.erase(source.instance) > 0) host_->set_reachable(unfit_.empty());
  }

  LineFile& file_of(std::string_view source) {
    auto found = files_.find(source);
    if (found == files_.end()) {
      if (files_.size() == kMaxOpenFiles) {
        files_.erase(std::ranges::min_element(
            files_, {}, [](const auto& entry) { return entry.second.last_use; }));
      }
      found = files_.try_emplace(std::string(source), with_source(path_, source), rotation_).first;
    }
    found->second.last_use = ++uses_;
    return found->second.file;
  }

  std::string path_;
  bool per_source_;
  Rotation rotation_;
  std::map<std::string, OpenFile, std::less<>> files_;  ///< By source, or one under "".
  std::uint64_t uses_ = 0;
  SinkHost* host_ = nullptr;
  std::set<std::uint64_t> unfit_;  ///< The `instance` of each source whose path has failed.
  std::string lines_;
};

}  // namespace

void add_jsonl(Registry& registry) {
  registry.add(SinkType{
      .name = "jsonl",
      .help = "Writes each record as a line of JSON.",
      .params =
          {
              Param::path("path",
                          "The file to append to, or - for standard output. With {source} in it, "
                          "each source has its own.")
                  .preset("-")
                  .appended(),
              Param::real("rotate_mb",
                          "Starts a new file rather than grow past this many MiB. The old ones "
                          "are PATH.1 (the newest), PATH.2 and so on.")
                  .range(0.001, 1e9),
              Param::integer("keep", "How many rotated files to keep. If not set, all are kept.")
                  .range(0, 100'000),
          },
      .make = [](const Setting& params) { return std::make_unique<JsonlSink>(params); },
  });
}

}  // namespace penstock
