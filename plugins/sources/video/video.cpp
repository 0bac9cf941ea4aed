#include <algorithm>

#include "pipeline/api/registry.hpp"
#include "plugins/sources/gstreamer/installation.hpp"
#include "plugins/sources/video/decoder_choice.hpp"
#include "plugins/sources/video/frame_sink.hpp"
#include "plugins/sources/video/nvdec.hpp"

namespace penstock {
namespace {

/// Without `(ANY)`, `uridecodebin` rejects every libav decoder.
constexpr gst::Media kVideo{
    .name = "video",
    .raw_caps = "video/x-raw(ANY)",
    .decoders = GST_ELEMENT_FACTORY_TYPE_DECODER | GST_ELEMENT_FACTORY_TYPE_MEDIA_VIDEO |
                GST_ELEMENT_FACTORY_TYPE_MEDIA_IMAGE,
};

class VideoSource final : public Source {
 public:
  explicit VideoSource(const Setting& params)
      : input_(params),
        schedule_{Timeline(params),
                  gst::RateLimit(params["max_fps"].is_set() ? params["max_fps"].real() : 0),
                  static_cast<int>(params["rotate"].integer())},
        decoders_(params["decode"].text()) {}

  void run(Ingest& ingest, std::stop_token stop) override {
    schedule_.frames_taken = 0;
    while (play(ingest, stop)) {
    }
  }

 private:
  /// Returns whether another playback follows.
  bool play(Ingest& ingest, const std::stop_token& stop) {
    gst::Playback playback(input_, kVideo, ingest);
    gst::FrameSink sink(playback, ingest, schedule_, decoders_.set_up(playback, ingest));
    schedule_.timeline.open();
    try {
      const bool ended = playback.run(sink.first(), stop);
      schedule_.frames_taken = 0;
      return ended && input_.loop && !playback.is_live();
    } catch (const SourceError& error) {
      const bool can_go_on = playback.is_live() || input_.can_rewind();
      if (!can_go_on || !decoders_.falls_back(playback, ingest, error)) throw;
      if (playback.is_live()) schedule_.frames_taken = 0;
      return true;
    }
  }

  gst::Input input_;
  gst::FrameSchedule schedule_;
  gst::DecoderChoice decoders_;
};

std::vector<Finding> diagnose() {
  std::vector<Finding> findings = gst::diagnose();
  if (findings.front().present) findings.push_back(gst::diagnose_nvdec());
  return findings;
}

std::vector<Param> video_params() {
  std::vector<Param> params = gst::input_params();
  params.push_back(Param::choice("decode",
                                 "Where to decode. auto uses the pipeline's GPU if that can, and "
                                 "else software; hardware fails the source instead.",
                                 {"auto", "hardware", "software"})
                       .preset("auto"));
  params.push_back(
      Param::real("max_fps", "Takes at most this many frames a second of pts, and skips the rest.")
          .range(0.0001, 10'000));
  params.push_back(
      Param::integer("rotate", "Degrees to turn the picture clockwise, after its own rotation tag.")
          .check([](const Setting& degrees) {
            const std::int64_t value = degrees.integer();
            return value >= 0 && value < 360 && value % 90 == 0 ? "" : "must be 0, 90, 180 or 270";
          })
          .preset(0));
  std::ranges::move(timeline_params(), std::back_inserter(params));
  return params;
}

}  // namespace

void add_video(Registry& registry) {
  gst::forbid_tls_resumption();
  registry.add(SourceType{
      .name = "video",
      .help = "Frames from a file, a camera or a GStreamer description.",
      .params = video_params(),
      .gives = Kind::video,
      .make = [](const Setting& params) { return std::make_unique<VideoSource>(params); },
      .diagnose = diagnose,
  });
}

}  // namespace penstock
