#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>

#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/sinks/jsonl/line_file.hpp"
#include "plugins/sinks/record_json.hpp"

namespace penstock {
namespace {

constexpr std::string_view kSourceField = "{source}";
constexpr std::size_t kMaxOpenFiles = 256;
/// Enough to make the cost of a system call vanish, and little enough to stay in the cache.
constexpr std::size_t kWriteBytes = std::size_t{256} << 10;

/// A source's name as a relative path that leads only downwards.
std::string as_path(std::string_view name) {
  std::string path;
  for (std::size_t start = 0; start <= name.size();) {
    const std::size_t end = std::min(name.find('/', start), name.size());
    const std::string_view part = name.substr(start, end - start);
    if (start > 0) path += '/';
    path += part.empty() || part == "." || part == ".." ? "_" : part;
    start = end + 1;
  }
  std::ranges::replace(path, '\0', '_');
  return path;
}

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

  void open(SinkHost& /*host*/) override {
    if (!per_source_) {
      file_of({});
      return;
    }
    // The files are not known yet, but the folder that they go under is.
    const auto folder =
        std::filesystem::path(path_.substr(0, path_.find(kSourceField))).parent_path();
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (!error && ::access(folder.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
    if (error) {
      throw std::runtime_error(concat("cannot write in ", folder.string(), ": ", error.message()));
    }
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
    LineFile& file = file_of(per_source_ ? std::string_view(source->name) : std::string_view());
    lines_.clear();
    for (const Record& record : records) {
      if (lines_.size() >= kWriteBytes || (per_source_ && record.source != source)) break;
      append_json(lines_, record);
      lines_ += '\n';
    }
    return file.append(lines_);
  }

  LineFile& file_of(std::string_view source) {
    auto found = files_.find(source);
    if (found == files_.end()) {
      if (files_.size() == kMaxOpenFiles) {
        files_.erase(std::ranges::min_element(
            files_, {}, [](const auto& entry) { return entry.second.last_use; }));
      }
      found = files_.try_emplace(std::string(source), path_of(source), rotation_).first;
    }
    found->second.last_use = ++uses_;
    return found->second.file;
  }

  std::string path_of(std::string_view source) const {
    const std::string name = as_path(source);
    std::string path = path_;
    for (std::size_t at = 0; (at = path.find(kSourceField, at)) != std::string::npos;
         at += name.size()) {
      path.replace(at, kSourceField.size(), name);
    }
    return path;
  }

  std::string path_;
  bool per_source_;
  Rotation rotation_;
  std::map<std::string, OpenFile, std::less<>> files_;  ///< By source, or one under "".
  std::uint64_t uses_ = 0;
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
                  .preset("-"),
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
