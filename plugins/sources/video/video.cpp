#include "plugins/sources/video/video.hpp"

#include <algorithm>

#include "plugins/sources/gstreamer/installation.hpp"
#include "plugins/sources/video/file/file_pass.hpp"
#include "plugins/sources/video/packet_sink.hpp"
#include "plugins/sources/video/raw/frame_sink.hpp"

namespace penstock {
namespace {

/// Without `(ANY)`, `uridecodebin` rejects every libav decoder.
constexpr gst::Media kVideo{
    .name = "video",
    .raw_caps = "video/x-raw(ANY)",
    .packet_caps = gst::kPacketCaps,
    .decoders = GST_ELEMENT_FACTORY_TYPE_DECODER | GST_ELEMENT_FACTORY_TYPE_MEDIA_VIDEO |
                GST_ELEMENT_FACTORY_TYPE_MEDIA_IMAGE,
};

media::Choice choice_of(const std::string& decode) {
  if (decode == "auto") return media::Choice::automatic;
  return decode == "hardware" ? media::Choice::hardware : media::Choice::software;
}

media::Rank rank_of(const std::string& priority) {
  if (priority == "normal") return media::Rank::normal;
  return priority == "high" ? media::Rank::high : media::Rank::low;
}

class VideoSource final : public Source {
 public:
  VideoSource(const Setting& params, std::shared_ptr<media::DecoderPool> pool)
      : input_(params),
        state_{Timeline(params),
               media::RateLimit(params["max_fps"].is_set() ? params["max_fps"].real() : 0),
               static_cast<int>(params["rotate"].integer()), choice_of(params["decode"].text()),
               rank_of(params["priority"].text())},
        pool_(std::move(pool)) {
    state_.timeline.refuse_leaps();
  }

  void run(Ingest& ingest, std::stop_token stop) override {
    while (play(ingest, stop) && input_.loop) {
    }
  }

 private:
  /// True at the end of a file.
  bool play(Ingest& ingest, const std::stop_token& stop) {
    std::stop_source ending;
    const std::stop_callback pass_on(stop, [&ending] { ending.request_stop(); });
    const auto file = FileBytes::open(input_, kVideo.name, ingest, ending.get_token());
    if (!input_.may_be_file) return play_with_gstreamer(ingest, stop, file.get(), ending);
    check_choice(ingest);
    state_.timeline.open();
    return pass_over(*file, ingest, state_, *pool_, stop, ending);
  }

  void check_choice(const Ingest& ingest) const {
    if (state_.choice != media::Choice::hardware || ingest.gpu()) return;
    throw SourceError(SourceState::unsupported,
                      R"(decode is "hardware", but its pipeline runs on the CPU)");
  }

  /// It goes on with the reply that is `open`, if there is one. `ending` stops that.
  bool play_with_gstreamer(Ingest& ingest, const std::stop_token& stop, FileBytes* open,
                           std::stop_source& ending) {
    gst::Playback playback(input_, kVideo, ingest);
    const std::stop_callback close(playback.ending(), [&ending] { ending.request_stop(); });
    if (open) playback.read_from(std::bind_front(&FileBytes::read, open));
    check_choice(ingest);
    gst::FrameSink frames(playback, ingest, state_);
    gst::PacketSink packets(playback, ingest, state_, *pool_, stop);
    const auto route = [&](const GstCaps* caps) {
      const std::optional<gst::PacketFormat> format = gst::packet_format_of(caps);
      return format ? packets.build(*format) : frames.build();
    };
    state_.timeline.open();
    bool ended = false;
    try {
      ended = playback.run(route, stop);
    } catch (...) {
      packets.finish();
      throw;
    }
    if (!packets.finish() || !ended || playback.is_live()) return false;
    if (packets.gave_nothing()) {
      throw SourceError(SourceState::failed, "cannot decode the input: it gives no picture");
    }
    return true;
  }

  gst::Input input_;
  VideoState state_;
  std::shared_ptr<media::DecoderPool> pool_;
};

Finding diagnose_gpu(const char* subject, const media::GpuDecoders& decoders) {
  return {subject, decoders.exist(), decoders.exist() ? "on cuda:0" : decoders.why_none};
}

std::vector<Finding> diagnose() {
  std::vector<Finding> findings = gst::diagnose();
  std::ranges::move(media::diagnose_software(), std::back_inserter(findings));
  findings.push_back(diagnose_gpu("NVDEC", media::find_nvdec(0)));
  findings.push_back(diagnose_gpu("nvJPEG", media::find_nvjpeg(0)));
  return findings;
}

std::vector<Param> video_params() {
  std::vector<Param> params = gst::input_params();
  params.push_back(Param::choice("decode",
                                 "Where to decode. auto uses the pipeline's GPU if that can, and "
                                 "else software; hardware fails the source instead.",
                                 {"auto", "hardware", "software"})
                       .preset("auto"));
  params.push_back(Param::choice("priority", "Who keeps their frames when decoding is short.",
                                 {"low", "normal", "high"})
                       .preset("normal"));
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

SourceType video_type(std::shared_ptr<media::DecoderPool> pool) {
  return {
      .name = "video",
      .help = "Frames from a file, a camera or a GStreamer description.",
      .params = video_params(),
      .gives = Kind::video,
      .make = [pool = std::move(pool)](
                  const Setting& params) { return std::make_unique<VideoSource>(params, pool); },
      .diagnose = diagnose,
      .ends_by_itself = gst::launch_ends_by_itself};
}

void add_video(Registry& registry) {
  gst::forbid_tls_resumption();
  const auto pool = std::make_shared<media::DecoderPool>(media::DecoderPool::Finders{});
  registry.decoders = pool;
  registry.add(video_type(pool));
}

}  // namespace penstock
