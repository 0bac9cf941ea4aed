#include <algorithm>
#include <map>
#include <mutex>
#include <ranges>
#include <vector>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/sinks/clips/recorder.hpp"

namespace penstock {
namespace {

// A sensor's file may be read later than its camera's, so the last cameras that ended are kept.
constexpr std::size_t kMaxEndedCameras = 64;
constexpr std::size_t kBuffersForEndedCameras = 4;

std::uint64_t to_bytes(const Setting& mebibytes) {
  return static_cast<std::uint64_t>(mebibytes.real() * (1 << 20));
}

class ClipsSink final : public Sink {
 public:
  explicit ClipsSink(const Setting& params)
      : options_{.before_ns = to_ns(params["before_s"].real()),
                 .after_ns = to_ns(params["after_s"].real()),
                 .buffer_bytes = to_bytes(params["buffer_mb"])},
        store_(params["dir"].text(), to_bytes(params["max_mb"])) {}

  void open(SinkHost& host) override {
    host_ = &host;
    // A missing muxer fails the start rather than the first event.
    const gst::Output trial(gst::fragmenting("mp4mux") + " ! " + gst::kFileSink);
    prepare_folder(store_.folder());
  }

  void begin() override { store_.scan(); }

  bool wants_packets() const override { return true; }

  void take_packet(const SourceInfo& source, const std::shared_ptr<const Packet>& packet) override {
    recorder_for(source, *packet)->backlog().add(source, packet);
  }

  std::size_t write(std::span<const Record> records) override {
    for (const Record& record : records) {
      if (record.stage == kHealthStage && record.data["event"].text() == "clip") continue;
      const SourceInfo& source = *record.source;
      const auto& origin = progress_of(source.handle.lock());
      if (source.cameras.empty()) recorder_of(source.name, source)->add_event(record, origin);
      for (const auto& camera : source.cameras) {
        recorder_of(camera, source)->add_event(record, origin);
      }
    }
    return records.size();
  }

  void end_source(const SourceInfo& source) override {
    if (const auto ended = progress_.extract(source.instance)) {
      ended.mapped()->settled_ns = Progress::kEnded;
    }
    for (const auto& [name, recorder] : recorders()) {
      if (name == source.name) recorder->backlog().end(source);
      recorder->advance();
    }
    release_ended();
  }

  void tick() override {
    // The queue has been emptied since the last tick.
    for (const auto& [instance, progress] : progress_) {
      progress->settled_ns =
          std::exchange(progress->queued_ns, progress->source->delivered_time_ns());
    }
    bool works = true;
    for (const auto& [name, recorder] : recorders()) {
      recorder->advance();
      const Backlog::State stream = recorder->backlog().state();
      if (stream.has_ended) continue;
      if (stream.source) recorder->trim(progress_of(stream.source)->settled_ns);
      works = works && !recorder->has_failed();
    }
    host_->set_reachable(works);
  }

  void close() override {
    for (const auto& [name, recorder] : recorders()) recorder->close();
  }

 private:
  using Recorders = std::multimap<std::string, std::shared_ptr<Recorder>>;

  /// Events and packets meet by `time`, so a source that takes a camera's name and goes back in
  /// time, as the next of two files does, must not share that camera's recorder.
  std::shared_ptr<Recorder> recorder_for(const SourceInfo& source, const Packet& packet) {
    auto recorder = recorder_of(source.name, source);
    const Backlog::State stream = recorder->backlog().state();
    if (!stream.source || stream.is_of(source) || packet.time_ns > stream.latest_time_ns) {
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

  /// With the lock held.
  std::shared_ptr<Recorder> add_recorder(const std::string& camera) {
    return recorders_.emplace(camera, std::make_shared<Recorder>(camera, options_, store_, *host_))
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
      total_bytes += recorder->backlog().state().bytes;
      if (++cameras <= kMaxEndedCameras &&
          total_bytes <= kBuffersForEndedCameras * options_.buffer_bytes) {
        continue;
      }
      const std::lock_guard lock(mutex_);
      std::erase_if(recorders_, [&](const auto& entry) { return entry.second.get() == recorder; });
    }
  }

  const ClipOptions options_;
  ClipStore store_;
  SinkHost* host_ = nullptr;
  std::map<std::uint64_t, std::shared_ptr<Progress>> progress_;  ///< By `SourceInfo::instance`.
  std::mutex mutex_;
  Recorders recorders_;  ///< By camera, and the newest of each last.
};

}  // namespace

void add_clips(Registry& registry) {
  registry.add(SinkType{
      .name = "clips",
      .help = "Saves the camera's own compressed video around each record that it reads.",
      .params =
          {
              Param::path("dir", "The folder for the clips, each of which is DIR/SOURCE/TIME.mp4.")
                  .required(),
              Param::real("before_s",
                          "A clip starts at the last keyframe this long before an event.")
                  .range(0, 3600)
                  .preset(5.0),
              Param::real("after_s", "It ends this long after its last event.")
                  .range(0, 3600)
                  .preset(5.0),
              Param::real("max_mb",
                          "The oldest clips are deleted to keep them all within this many MiB.")
                  .range(0.001, 1e9)
                  .preset(10240.0),
              Param::real("buffer_mb",
                          "The most memory for one camera's recent video. It must hold before_s "
                          "and the time between two keyframes.")
                  .range(0.01, 65536)
                  .preset(64.0),
          },
      .make = [](const Setting& params) { return std::make_unique<ClipsSink>(params); },
      .by_default = SinkType::Reads::results,
  });
}

}  // namespace penstock
