#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <ranges>
#include <vector>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "pipeline/api/takes_samples.hpp"
#include "plugins/sinks/clips/clip_clock.hpp"
#include "plugins/sinks/clips/recorder.hpp"
#include "plugins/sinks/recording/output.hpp"

namespace penstock {
namespace {

// A sensor's file may be read later than its camera's, so the last cameras that ended are kept.
constexpr std::size_t kMaxEndedCameras = 64;
constexpr std::size_t kBuffersForEndedCameras = 4;

std::uint64_t to_bytes(const Setting& mebibytes) {
  return static_cast<std::uint64_t>(mebibytes.real() * (1 << 20));
}

class ClipsSink final : public Sink, public TakesSamples {
 public:
  explicit ClipsSink(const Setting& params)
      : options_{.before_ns = to_ns(params["before_s"].real()),
                 .after_ns = to_ns(params["after_s"].real()),
                 .buffer_bytes = to_bytes(params["buffer_mb"])},
        saves_samples_(params["save_samples"].boolean()),
        store_(params["dir"].text(), to_bytes(params["max_mb"])) {}

  void open(SinkHost& host) override {
    host_ = &host;
    // A missing muxer fails the start rather than the first event.
    const gst::Output trial(gst::fragmenting("mp4mux") + " ! " + gst::kFileSink);
    disk_ = std::make_unique<DiskWatch>(host.name(), store_.folder());
    host.set_reachable(disk_->works());
  }

  void begin() override {
    if (disk_->works()) store_.scan();
  }

  void take_packet(const SourceInfo& source, const std::shared_ptr<const Packet>& packet) override {
    const std::int64_t time_ns = clock_.time_of(source, packet->time_ns, packet->pts_ns);
    keep(source, packet, time_ns);
  }

  void take_samples(const SourceInfo& source, const SampleBlock& block) override {
    if (!saves_samples_) return;
    const std::int64_t time_ns = clock_.time_of(source, block.time_ns, block.pts_ns);
    keep(source, block, time_ns);
  }

  std::size_t write(std::span<const Record> records) override {
    for (const Record& record : records) {
      const bool is_health = record.stage == kHealthStage;
      if (is_health && record.data["event"].text() == "clip") continue;
      const SourceInfo& source = *record.source;
      const auto& origin = progress_of(source.handle.lock());
      // A health record's `time` may be the clock's, even in a file.
      const std::int64_t time_ns = clock_.time_of(
          source, record.time_ns, is_health ? std::nullopt : std::optional(record.pts_ns));
      if (source.cameras.empty() || has_samples_of(source)) {
        recorder_of(source.name, source)->add_event(record, time_ns, origin);
      }
      for (const auto& camera : source.cameras) {
        recorder_of(camera, source)->add_event(record, time_ns, origin);
      }
    }
    return records.size();
  }

  void end_source(const SourceInfo& source) override {
    if (const auto ended = progress_.extract(source.instance)) {
      ended.mapped()->settled_ns = Progress::kEnded;
    }
    std::string obstacle;
    for (const auto& [name, recorder] : recorders()) {
      if (name == source.name) recorder->backlog().end(source);
      recorder->advance();
      const bool is_its = name == source.name || std::ranges::count(source.cameras, name) > 0;
      if (is_its && obstacle.empty()) obstacle = recorder->obstacle();
    }
    // So the run does not end, and the file is not done, before its clips are written.
    is_queue_stuck_ = !obstacle.empty();
    if (is_queue_stuck_) throw SinkWaits(obstacle);
    clock_.forget(source);
    release_ended();
  }

  void tick() override {
    if (!is_queue_stuck_) settle_progress();
    bool works = true;
    std::string obstacle;
    for (const auto& [name, recorder] : recorders()) {
      if (waits_) recorder->excuse_silence();
      recorder->advance();
      recorder->backlog().note_tended();
      if (obstacle.empty()) obstacle = recorder->obstacle();
      const Backlog::State stream = recorder->backlog().state();
      if (stream.has_ended) continue;
      if (stream.source) recorder->trim(progress_of(stream.source)->settled_ns);
      works = works && !recorder->has_failed();
    }
    wait_for_disk(obstacle);
    host_->set_reachable(disk_->works() && works && !waits_);
  }

  void close() override {
    for (const auto& [name, recorder] : recorders()) recorder->close();
  }

 private:
  using Recorders = std::multimap<std::string, std::shared_ptr<Recorder>>;

  /// The source's thread. A file that is read faster than its clips are cut waits for the next
  /// tick.
  template <class Piece>
  void keep(const SourceInfo& source, const Piece& piece, std::int64_t time_ns) {
    const std::shared_ptr<Recorder> recorder = recorder_for(source, time_ns);
    recorder->backlog().add(source, piece, time_ns);
    if (recorder->backlog().is_flooded()) host_->hold_files(true);
  }

  /// Only while the queue has been emptied since the last tick.
  void settle_progress() {
    for (const auto& [instance, progress] : progress_) {
      const SourceHandle& source = *progress->source;
      progress->settled_ns = std::exchange(
          progress->queued_ns, clock_.time_of(source.info(), source.delivered_time_ns()));
    }
  }

  /// Events take little room in the queue, so it would not hold the files back in time.
  void wait_for_disk(const std::string& obstacle) {
    const bool waits = !obstacle.empty();
    host_->hold_files(waits);
    if (std::exchange(waits_, waits) == waits || is_queue_stuck_) return;
    if (waits) {
      log(LogLevel::error, "sink ", host_->name(), ": ", obstacle,
          "; its clips are kept, and files wait");
    } else {
      log(LogLevel::info, "sink ", host_->name(), " writes its clips again");
    }
  }

  /// Events and packets meet by `time`, so a source that takes a camera's name and goes back in
  /// time, as the next of two files does, must not share that camera's recorder.
  std::shared_ptr<Recorder> recorder_for(const SourceInfo& source, std::int64_t time_ns) {
    auto recorder = recorder_of(source.name, source);
    const Backlog::State stream = recorder->backlog().state();
    if (!stream.source || stream.is_of(source) || time_ns > stream.latest_time_ns) {
      return recorder;
    }
    const std::lock_guard lock(mutex_);
    return add_recorder(source.name);
  }

  /// The one that has the packets of `origin` itself, or else the camera's newest.
  std::shared_ptr<Recorder> recorder_of(const std::string& camera, const SourceInfo& origin) {
    const std::lock_guard lock(mutex_);
    const auto [first, end] = recorders_.equal_range(camera);
    if (first == end) return add_recorder(camera);
    const auto is_own = [&](const auto& entry) {
      return entry.second->backlog().state().is_of(origin);
    };
    return std::find_if(first, std::prev(end), is_own)->second;
  }

  /// A sensor's blocks come ahead of its records.
  bool has_samples_of(const SourceInfo& source) {
    const std::lock_guard lock(mutex_);
    const auto [first, end] = recorders_.equal_range(source.name);
    return std::any_of(first, end, [&](const auto& entry) {
      const Backlog::State stream = entry.second->backlog().state();
      return stream.has_samples && stream.is_of(source);
    });
  }

  /// With the lock held.
  std::shared_ptr<Recorder> add_recorder(const std::string& camera) {
    return recorders_
        .emplace(camera, std::make_shared<Recorder>(camera, options_, store_, *disk_, *host_))
        ->second;
  }

  /// A copy, so that no camera waits for the lock while a file is written.
  Recorders recorders() {
    const std::lock_guard lock(mutex_);
    return recorders_;
  }

  const std::shared_ptr<Progress>& progress_of(const std::shared_ptr<SourceHandle>& source) {
    auto& progress = progress_[source->info().instance];
    if (!progress) progress = std::make_shared<Progress>(Progress{source});
    return progress;
  }

  void release_ended() {
    const Recorders all = recorders();  // So that packets are freed after the lock is.
    std::multimap<std::int64_t, Recorder*, std::greater<>> latest_first;
    for (const auto& [name, recorder] : all) {
      const Backlog::State stream = recorder->backlog().state();
      if (!stream.has_ended || recorder->has_work()) continue;
      latest_first.emplace(stream.arrival_ns, recorder.get());
    }
    std::size_t cameras = 0;
    std::size_t total_bytes = 0;
    for (Recorder* recorder : std::views::values(latest_first)) {
      // No other source's event can ask for a sensor's samples.
      if (const Backlog::State stream = recorder->backlog().state(); !stream.has_samples) {
        total_bytes += stream.bytes;
        if (++cameras <= kMaxEndedCameras &&
            total_bytes <= kBuffersForEndedCameras * options_.buffer_bytes) {
          continue;
        }
      }
      const std::lock_guard lock(mutex_);
      std::erase_if(recorders_, [&](const auto& entry) { return entry.second.get() == recorder; });
    }
  }

  const ClipOptions options_;
  const bool saves_samples_;
  ClipStore store_;
  ClipClock clock_;
  std::unique_ptr<DiskWatch> disk_;  ///< From `open` on.
  SinkHost* host_ = nullptr;
  bool waits_ = false;           ///< For a disk, as of the last tick.
  bool is_queue_stuck_ = false;  ///< Behind an `end_source` that waits.
  std::map<std::uint64_t, std::shared_ptr<Progress>> progress_;  ///< By `SourceInfo::instance`.
  std::mutex mutex_;
  Recorders recorders_;  ///< By camera, and the newest of each last.
};

}  // namespace

void add_clips(Registry& registry) {
  registry.add(SinkType{
      .name = "clips",
      .help = "Saves a camera's own compressed video, or a sensor's samples, around each record "
              "that it reads.",
      .params =
          {
              Param::path("dir",
                          "The folder for the clips, each of which is DIR/SOURCE/TIME.mp4, .wav or "
                          ".sigmf-data.")
                  .required(),
              Param::real("before_s",
                          "A clip starts at the last keyframe or block this long before an event.")
                  .range(0, 3600)
                  .preset(5.0),
              Param::real("after_s", "It ends this long after its last event.")
                  .range(0, 3600)
                  .preset(5.0),
              Param::real("max_mb",
                          "The oldest clips are deleted to keep them all within this many MiB.")
                  .range(0.001, 1e9)
                  .preset(10240.0),
              Param::real(
                  "buffer_mb",
                  "The most memory for one source's recent video or samples. It must hold before_s "
                  "and the time between two keyframes.")
                  .range(0.01, 65536)
                  .preset(64.0),
              Param::boolean("save_samples", "Whether a sensor's events save its own samples.")
                  .preset(true),
          },
      .make = [](const Setting& params) { return std::make_unique<ClipsSink>(params); },
      .by_default = SinkType::Reads::events,
      .announces = Fields::table({{"event", Fields::text({"clip"})},
                                  {"path", Fields::text()},
                                  {"duration_s", Fields::number()},
                                  {"missing", Fields::number()},
                                  {"event_ids", Fields::list(Fields::text())},
                                  {"omitted", Fields::number()}}),
  });
}

}  // namespace penstock
