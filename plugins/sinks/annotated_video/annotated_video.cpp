#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "pipeline/api/source_path.hpp"
#include "plugins/sinks/annotated_video/video_stream.hpp"
#include "plugins/sinks/count_loss.hpp"
#include "plugins/sinks/recording/disk_watch.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

/// Room for a job of one frame from each of many cameras, while the job before it is being drawn.
constexpr std::size_t kFramesWanted = 32;
constexpr std::int64_t kRetryNs = 2 * kNsPerSecond;
constexpr auto kLaunchPatience = 5000ms;

Destination destination_of(const Setting& params) {
  const Setting& path = params["path"];
  const Setting& launch = params["launch"];
  if (path.is_set() == launch.is_set()) {
    throw SettingError("path", "set either path or launch, and not both");
  }
  if (launch.is_set()) {
    return {.description = "videoconvert ! " + launch.text(), .patience = kLaunchPatience};
  }

  std::string ending = std::filesystem::path(path.text()).extension();
  std::ranges::transform(ending, ending.begin(), g_ascii_tolower);
  if (ending != ".mp4" && ending != ".mkv") {
    throw SettingError("path", "must end in .mp4 or .mkv; for any other format, use launch");
  }
  // With no delay in the encoder, a crash costs only what the muxer holds. At a constant quality,
  // `bitrate` is a ceiling.
  return {
      concat("videoconvert ! video/x-raw,format=I420,colorimetry=bt709 ! x264enc "
             "tune=zerolatency speed-preset=veryfast pass=qual quantizer=21 bitrate=40000 "
             "key-int-max=50 ! ",
             ending == ".mp4" ? gst::fragmenting("mp4mux") : "matroskamux", " ! ", gst::kFileSink),
      path.text(), gst::kDiskPatience};
}

class VideoSink final : public Sink {
 public:
  explicit VideoSink(const Setting& params)
      : destination_(destination_of(params)),
        takes_one_source_(destination_.path.empty() &&
                          destination_.description.find(kSourceField) == std::string::npos) {}

  void open(SinkHost& host) override {
    host_ = &host;
    const gst::Output trial(destination_.description);
    if (!destination_.path.empty()) disk_.emplace(host.name(), fixed_folder_of(destination_.path));
    host.set_reachable(disk_works());
  }

  std::size_t frames_wanted() const override { return kFramesWanted; }

  /// One frame at a time. Its records come together.
  std::size_t write(std::span<const Record> records) override {
    const Record& first = records.front();
    if (first.stage == kHealthStage) return 1;
    results_.clear();
    for (const Record& record : records) {
      if (record.source != first.source || record.seq != first.seq) break;
      if (record.stage == kHealthStage || record.frame.get() != first.frame.get()) break;
      results_.push_back({record.stage, record.data});
    }
    if (first.source->type == "video" || first.frame) {
      Channel& channel = channels_[first.source->instance];
      // What a stage gives as it closes repeats a `seq`, and is no new picture.
      const bool is_new = channel.last_seq != first.seq;
      channel.is_file = !first.is_live;
      if (is_new && !first.frame) {
        host_->count_lost(results_.size());
      } else if (is_new) {
        const bool is_shown = show(channel, first);
        if (!is_shown) count_loss(*host_, results_.size(), channel.is_file);
        channel.last_records = is_shown ? results_.size() : 0;
      }
      channel.last_seq = first.seq;
    }
    return results_.size();
  }

  void end_source(const SourceInfo& source) override {
    const auto ended = channels_.find(source.instance);
    if (ended == channels_.end()) return;
    finish(ended->second, true);
    channels_.erase(ended);
  }

  void tick() override {
    host_->set_reachable(disk_works() && std::ranges::all_of(channels_, [](const auto& entry) {
                           return entry.second.trouble.empty();
                         }));
  }

  void close() override {
    for (auto& [instance, channel] : channels_) {
      if (channel.stream) channel.stream->end();
    }
    for (auto& [instance, channel] : channels_) finish(channel, false);
    channels_.clear();
  }

 private:
  /// What is kept for one source.
  struct Channel {
    std::string name;
    std::unique_ptr<VideoStream> stream;
    std::optional<std::uint64_t> last_seq;
    std::size_t last_records = 0;  ///< Of the last picture, if it went in.
    bool is_file = false;
    std::int64_t retry_ns = 0;
    std::string trouble;  ///< The last that was logged.
    std::size_t shown_in_a_row = 0;
  };

  bool disk_works() { return !disk_ || disk_->works(); }

  /// Only a file waits for a disk.
  static bool must_wait(const Channel& channel, const std::exception& error) {
    return channel.is_file && dynamic_cast<const SinkWaits*>(&error) != nullptr;
  }

  /// Any other failure stays with its source: the others' pictures go on, so it is not thrown.
  bool show(Channel& channel, const Record& record) {
    try {
      if (!channel.stream && !start(channel, record)) return false;
      if (!channel.stream->add(*record.frame, *record.source, results_)) {
        note_trouble(channel, "the far end takes nothing");
        return false;
      }
    } catch (const std::exception& error) {
      if (must_wait(channel, error)) throw;
      note_trouble(channel, error.what());
      channel.stream.reset();
      channel.retry_ns = steady_ns() + kRetryNs;
      return false;
    }
    // The first few only wait to go in, and prove nothing.
    if (!channel.trouble.empty() && ++channel.shown_in_a_row > VideoStream::kWaitingPictures + 1) {
      log(LogLevel::info, "sink ", host_->name(), " shows source ", channel.name, " again");
      channel.trouble.clear();
    }
    return true;
  }

  bool start(Channel& channel, const Record& record) {
    if (steady_ns() < channel.retry_ns) return false;
    channel.name = record.source->name;
    const auto is_shown = [](const auto& entry) { return entry.second.stream != nullptr; };
    if (takes_one_source_ && std::ranges::any_of(channels_, is_shown)) {
      note_trouble(channel, "launch has no {source} in it, so it shows one source at a time");
      return false;
    }
    channel.stream = std::make_unique<VideoStream>(host_->name(), destination_, channel.name,
                                                   *record.frame, channel.is_file);
    return true;
  }

  void finish(Channel& channel, bool may_wait) {
    if (!channel.stream) return;
    try {
      channel.stream->finish();
      if (!channel.is_file) return;
      for (const NewFile& file : channel.stream->files()) host_->note_completed(file.path());
    } catch (const std::exception& error) {
      if (may_wait && must_wait(channel, error)) throw;
      note_trouble(channel, error.what());
      count_loss(*host_, channel.last_records, channel.is_file);
    }
  }

  void note_trouble(Channel& channel, const std::string& cause) {
    channel.shown_in_a_row = 0;
    if (std::exchange(channel.trouble, cause) == cause) return;
    log(LogLevel::error, "sink ", host_->name(), " leaves out pictures of source ", channel.name,
        ": ", cause);
  }

  const Destination destination_;
  const bool takes_one_source_;
  SinkHost* host_ = nullptr;
  std::optional<DiskWatch> disk_;              ///< Only for `path`.
  std::map<std::uint64_t, Channel> channels_;  ///< By `SourceInfo::instance`.
  std::vector<StageResult> results_;
};

}  // namespace

void add_annotated_video(Registry& registry) {
  registry.add(SinkType{
      .name = "video",
      .help = "Writes the picture with its objects, lines and zones drawn on.",
      .params =
          {
              Param::path("path",
                          "An .mp4 or .mkv file; {source} stands for the source's name. A file "
                          "that exists is kept, and the new one gets a number."),
              Param::text("launch",
                          "In place of path: a gst-launch description that takes raw video and "
                          "ends in a sink. With {source} in a property, each source has its own.")
                  .secret(),
          },
      .make = [](const Setting& params) { return std::make_unique<VideoSink>(params); },
      .by_default = SinkType::Reads::objects,
      .announces = Fields::nothing(),
  });
}

}  // namespace penstock
