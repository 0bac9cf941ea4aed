#include <algorithm>
#include <climits>
#include <map>
#include <set>

#include "pipeline/api/log.hpp"
#include "pipeline/api/quota.hpp"
#include "pipeline/api/record_json.hpp"
#include "pipeline/api/registry.hpp"
#include "pipeline/api/source_path.hpp"
#include "plugins/sinks/count_loss.hpp"
#include "plugins/sinks/jsonl/line_file.hpp"
#include "plugins/sinks/recording/paths.hpp"

namespace penstock {
namespace {

/// So many may always be open. Each further one takes a descriptor from the sources' share.
constexpr std::size_t kOwnFiles = 256;
/// Enough to make the cost of a system call vanish, and little enough to stay in the cache.
constexpr std::size_t kWriteBytes = std::size_t{256} << 10;
/// Copying so much costs as much as the system calls that gathering more would save.
constexpr std::size_t kDirectBytes = std::size_t{16} << 10;

class JsonlSink final : public Sink, public FindsWritten, public WritesFiles {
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
    try {
      if (per_source_) {
        const std::filesystem::path folder = fixed_folder_of(path_);
        const std::error_code error = make_folder(folder);
        if (error && !is_disk_trouble(error.value()))
          throw UnfitPath(cannot_write_in(folder, error));
      } else {
        file_of({});
      }
    } catch (const SinkWaits&) {
      return;  // It is met again with the first record, and logged then.
    }
  }

  bool wants_json() const override { return true; }

  void begin() override {
    if (!per_source_) file_of({}).wait_for_reader();
  }

  std::size_t write(std::span<const Record> records) override {
    std::size_t written = 0;
    try {
      // The runtime must know what a pipe has taken before the next write can wait for its reader.
      do {
        const std::span<const Record> rest = records.subspan(written);
        written += per_source_ ? write_own(rest) : write_shared(rest);
      } while (written < records.size() && !has_met_reader_);
    } catch (const std::exception&) {
      if (written == 0) throw;  // Otherwise the next call meets the same error, and reports it.
    }
    return written;
  }

  void end_source(const SourceInfo& source) override {
    note_fit(source);
    // The reader of a pipe would take its closing for the end.
    const auto own = files_.find(source.name);
    if (own != files_.end() && own->second.is_regular()) close_file(own);
  }

  std::vector<std::uint64_t> find_written(const SourceInfo& source, std::uint64_t series,
                                          std::uint64_t from) override {
    try {
      return file_of(per_source_ ? source.name : "").find_written(series, from);
    } catch (const UnfitPath&) {
      if (!per_source_) throw;
      return {};  // `write` meets the same error, and leaves out this source alone.
    }
  }

  std::vector<std::string> paths_of(const std::string& source) const override {
    const std::string path = path_ == kStandardOutput ? "/dev/stdout" : with_source(path_, source);
    return {path, path + ".1"};  // It may just have been rotated.
  }

  void close() override {
    files_.clear();
    quotas_.clear();
  }

 private:
  using Files = std::map<std::string, LineFile, std::less<>>;

  /// A pipe takes `PIPE_BUF` bytes whole or not at all. So if the process must end while its reader
  /// is slow, no line is torn, and the count of those that are lost is exact.
  std::size_t write_some(LineFile& file, std::span<const Record> records) {
    has_met_reader_ = file.has_reader();
    const std::size_t most = has_met_reader_ ? PIPE_BUF : kWriteBytes;
    if (const auto [lines, count] = adjacent_lines(records, most); lines.size() >= kDirectBytes) {
      return file.append(lines, count);
    }
    lines_.clear();
    std::size_t count = 0;
    for (const Record& record : records) {
      const std::size_t before = lines_.size();
      if (!share_file(record, records.front())) break;
      append_json(lines_, record);
      lines_ += '\n';
      if (lines_.size() > most && count > 0) {
        lines_.resize(before);
        break;
      }
      ++count;
    }
    return file.append(lines_, count);
  }

  /// The first records' lines and their number, as far as they follow each other in memory.
  std::pair<std::string_view, std::size_t> adjacent_lines(std::span<const Record> records,
                                                          std::size_t most_bytes) const {
    std::string_view lines = records.front().json_line;
    std::size_t count = 1;
    for (; count < records.size() && !lines.empty(); ++count) {
      const std::string_view next = records[count].json_line;
      if (next.data() != lines.data() + lines.size() || lines.size() + next.size() > most_bytes ||
          !share_file(records[count], records.front())) {
        break;
      }
      lines = {lines.data(), lines.size() + next.size()};
    }
    return {lines, count};
  }

  bool share_file(const Record& one, const Record& other) const {
    return !per_source_ || one.source == other.source;
  }

  std::size_t write_shared(std::span<const Record> records) {
    try {
      return write_some(file_of({}), records);
    } catch (const UnfitPath& error) {
      // It was fit at the start, so someone has changed it, and can change it back.
      throw SinkWaits(error.what());
    }
  }

  /// An exception would make the other sources' records wait behind these, and be dropped with
  /// them.
  std::size_t write_own(std::span<const Record> records) {
    const SourceInfo& source = *records.front().source;
    try {
      const std::size_t written = write_some(file_of(source.name), records);
      note_fit(source);
      return written;
    } catch (const UnfitPath& error) {
      if (unfit_.insert(source.instance).second) {
        log(LogLevel::error, "sink ", host_->name(), " leaves out source ", source.name, ": ",
            error.what());
      }
      const std::size_t lost =
          std::ranges::find_if(records,
                               [&](const Record& record) { return record.source != &source; }) -
          records.begin();
      host_->set_reachable(false);
      count_loss(*host_, lost, !records.front().is_live);
      return lost;
    }
  }

  void note_fit(const SourceInfo& source) {
    if (unfit_.erase(source.instance) > 0) host_->set_reachable(unfit_.empty());
  }

  LineFile& file_of(std::string_view source) {
    auto found = files_.find(source);
    if (found == files_.end()) {
      if (files_.size() >= kOwnFiles + quotas_.size()) make_room();
      found = files_.try_emplace(std::string(source), with_source(path_, source), rotation_).first;
      last_opened_ = source;
    }
    return found->second;
  }

  /// Sources come round in turn, so closing the file that has waited longest would close each just
  /// before its next use. The newest makes way instead, and all the others stay open.
  void make_room() {
    if (const QuotaUse use = quota_use(Resource::descriptors); use.used < use.limit / 2) {
      quotas_.emplace_back(Resource::descriptors, 1);
      return;
    }
    const auto newest = files_.find(last_opened_);
    files_.erase(newest == files_.end() ? files_.begin() : newest);
  }

  void close_file(Files::iterator file) {
    files_.erase(file);
    if (!quotas_.empty()) quotas_.pop_back();
  }

  std::string path_;
  bool per_source_;
  Rotation rotation_;
  Files files_;  ///< By source, or one under "".
  std::vector<Quota> quotas_;
  std::string last_opened_;
  SinkHost* host_ = nullptr;
  std::set<std::uint64_t> unfit_;  ///< The `instance` of each source whose path has failed.
  std::string lines_;
  bool has_met_reader_ = false;  ///< In the last write.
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
      .announces = Fields::nothing(),
  });
}

}  // namespace penstock
