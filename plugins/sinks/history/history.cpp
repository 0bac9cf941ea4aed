#include "pipeline/api/history.hpp"

#include <algorithm>
#include <filesystem>
#include <mutex>
#include <optional>

#include "pipeline/api/log.hpp"
#include "pipeline/api/log_throttle.hpp"
#include "pipeline/api/record_json.hpp"
#include "pipeline/api/registry.hpp"
#include "pipeline/api/source_path.hpp"
#include "plugins/drawing/drawing.hpp"
#include "plugins/sinks/count_loss.hpp"
#include "plugins/sinks/history/kept.hpp"
#include "plugins/sinks/history/reader.hpp"
#include "plugins/sinks/history/store.hpp"
#include "plugins/sinks/recording/paths.hpp"

namespace penstock {
namespace {

namespace fs = std::filesystem;
using history::Entry;
using history::Reader;

constexpr std::size_t kFrames = 32;
/// Pictures take milliseconds each, and nothing can be read until its transaction ends.
constexpr std::int64_t kLongestBatchNs = kNsPerSecond / 5;
constexpr std::size_t kLargestBatch = 1000;

class HistorySink final : public Sink, public KeepsHistory, public WritesFiles {
 public:
  explicit HistorySink(const Setting& params)
      : folder_(text_or_empty(params["dir"])),
        limits_{.keep_us = static_cast<std::int64_t>(params["keep_days"].real() * 86400e6),
                .max_bytes = static_cast<std::int64_t>(params["max_mb"].real() * (1 << 20))},
        has_pictures_(params["pictures"].boolean()),
        picture_width_(static_cast<std::uint32_t>(params["picture_width"].integer())) {}

  /// It touches no disk, so that no disk can keep the service from starting.
  void open(SinkHost& host) override {
    host_ = &host;
    if (folder_.empty()) folder_ = fs::path(host.state_dir()) / "history" / as_path(host.name());
    path_ = folder_ / "history.sqlite";
  }

  void begin() override {
    with_store([] {});
  }

  std::size_t write(std::span<const Record> records) override {
    std::size_t taken = 0;
    with_store([&] {
      std::vector<Entry> entries;
      std::int64_t bytes = 0;
      std::uint64_t oversized = 0;
      const std::int64_t end_ns = steady_ns() + kLongestBatchNs;
      do {
        std::optional<Entry> entry = entry_of(records[taken++]);
        if (!entry) continue;
        if (entry->bytes() > limits_.log_bytes()) {
          warn("an event of source ", entry->record->source->name, " is too large for max_mb");
          ++oversized;
          continue;
        }
        bytes += entry->bytes();
        entries.push_back(std::move(*entry));
      } while (taken < std::min(records.size(), kLargestBatch) && bytes < limits_.change_bytes() &&
               steady_ns() < end_ns);
      if (!entries.empty()) store_->add(entries);
      count_loss(*host_, oversized, !std::ranges::all_of(records.first(taken), &Record::is_live));
    });
    return taken;
  }

  void tick() override {
    with_store([this] { store_->tidy(); });
  }

  /// SQLite itself syncs what leaves the log.
  std::vector<std::string> paths_of(const std::string& /*source*/) const override {
    return {path_ + "-wal"};
  }

  void close() override { store_.reset(); }

  std::size_t frames_wanted() const override { return has_pictures_ ? kFrames : 0; }
  bool wants_json() const override { return true; }

  Page events(const Filter& filter, const std::optional<Cursor>& after, bool newest_first,
              std::size_t limit) const override {
    return reader()->events(filter, after, newest_first, limit);
  }

  Counts counts(const Filter& filter, std::int64_t every_s,
                const std::vector<std::string>& by) const override {
    return reader()->counts(filter, every_s, by);
  }

  std::vector<Media> media(const std::vector<std::string>& ids) const override {
    const std::unique_ptr<Reader> store = reader();
    std::vector<Media> found;
    found.reserve(ids.size());
    for (const std::string& id : ids) found.push_back(store->media(id));
    return found;
  }

  std::optional<std::string> picture(const std::string& id) const override {
    return reader()->picture(id);
  }

 private:
  /// After any failure the file is opened anew, so the sink recovers once its disk does.
  template <class Action>
  void with_store(Action action) {
    try {
      if (store_ && store_->has_moved()) store_.reset();
      if (!store_) {
        prepare_folder(folder_);
        store_.emplace(path_, limits_, gate_);
        set_failure("");
      }
      action();
    } catch (const std::exception& error) {
      store_.reset();
      set_failure(error.what());
      throw;
    }
  }

  void set_failure(const std::string& cause) {
    const std::lock_guard lock(mutex_);
    failure_ = cause;
    host_->set_reachable(cause.empty());
    gate_.set_open(true);
  }

  /// What is stored can be read while nothing can be written. If it cannot, the writer knows best
  /// why.
  std::unique_ptr<Reader> reader() const {
    gate_.pass();
    try {
      return std::make_unique<Reader>(path_);
    } catch (const std::runtime_error&) {
      const std::lock_guard lock(mutex_);
      if (failure_.empty()) throw;
      throw std::runtime_error(failure_);
    }
  }

  std::optional<Entry> entry_of(const Record& record) {
    if (!history::is_kept(record)) return std::nullopt;
    Entry entry{.record = &record};
    append_id(entry.id, record);
    append_json(entry.json, record);
    if (!record.frame || store_->has(entry.id)) return entry;
    // An event is worth more than its picture.
    try {
      entry.jpeg = event_jpeg(record, picture_width_);
      if (entry.bytes() > limits_.log_bytes())
        throw std::runtime_error("it is too large for max_mb");
    } catch (const std::exception& error) {
      entry.jpeg.clear();
      warn("an event of source ", record.source->name, " has no picture: ", error.what());
    }
    return entry;
  }

  template <class... Parts>
  void warn(const Parts&... parts) {
    if (warnings_.is_due()) log(LogLevel::warn, "sink ", host_->name(), ": ", parts...);
  }

  // Fixed from `open` on.
  fs::path folder_;
  std::string path_;
  const history::Limits limits_;
  const bool has_pictures_;
  const std::uint32_t picture_width_;
  SinkHost* host_ = nullptr;

  // Shared with the readers' threads.
  history::ReadGate gate_;
  mutable std::mutex mutex_;
  std::string failure_;

  // The sink's thread.
  std::optional<history::Store> store_;
  LogThrottle warnings_{60 * kNsPerSecond};
};

/// Other records would take the queue and the frames from the events. It hears of every clip, so
/// that a `where` for events does not cost them their clips.
SinkType::RecordTest accepted(SinkType::RecordTest configured) {
  return [passes = std::move(configured)](const Record& record) {
    return history::is_kept(record) &&
           (!passes || passes(record) || history::announces_clip(record));
  };
}

}  // namespace

void add_history(Registry& registry) {
  registry.add(SinkType{
      .name = "history",
      .help = "Keeps events and changes of health, for the status page, /v1/events and /v1/counts.",
      .params =
          {
              Param::path("dir", "The folder for its file. By default, STATE_DIR/history/NAME."),
              Param::real("keep_days", "An event is deleted this long after it was stored.")
                  .range(0.00001, 36500)
                  .preset(30.0),
              Param::real("max_mb",
                          "The oldest events are deleted to keep the store within this many MiB.")
                  .range(4, 1e9)
                  .preset(2048.0),
              Param::boolean("pictures", "Keeps each event's frame, with its object marked.")
                  .preset(false),
              Param::integer("picture_width", "A wider frame is scaled down to this many pixels.")
                  .range(16, kMaxFrameSide)
                  .preset(640),
          },
      .make = [](const Setting& params) { return std::make_unique<HistorySink>(params); },
      .by_default = SinkType::Reads::all_events,
      .announces = Fields::nothing(),
      .accepts = accepted,
  });
}

}  // namespace penstock
