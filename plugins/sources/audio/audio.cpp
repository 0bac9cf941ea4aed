#include <algorithm>

#include "pipeline/api/registry.hpp"
#include "plugins/sources/audio/audio_file.hpp"
#include "plugins/sources/audio/block_sink.hpp"

namespace penstock {
namespace {

constexpr gst::Media kAudio{
    .name = "audio",
    .raw_caps = "audio/x-raw",
    .decoders = GST_ELEMENT_FACTORY_TYPE_DECODER | GST_ELEMENT_FACTORY_TYPE_MEDIA_AUDIO,
};

class AudioSource final : public Source {
 public:
  explicit AudioSource(const Setting& params) : input_(params), timeline_(params) {}

  void run(Ingest& ingest, std::stop_token stop) override {
    while (play(ingest, stop) && input_.loop) {
    }
  }

 private:
  /// True at the end of a file.
  bool play(Ingest& ingest, const std::stop_token& stop) {
    if (const auto file = FileBytes::open(input_, kAudio.name, ingest, stop); input_.may_be_file) {
      return pass_over_sound(*file, ingest, timeline_, stop);
    }
    gst::Playback playback(input_, kAudio, ingest);
    gst::BlockSink sink(playback, ingest, timeline_);
    try {
      const bool ended = playback.run([&](const GstCaps*) { return sink.first(); }, stop);
      sink.flush();
      return ended && !playback.is_live();
    } catch (const SourceError&) {
      sink.flush();
      throw;
    }
  }

  gst::Input input_;
  Timeline timeline_;
};

std::vector<Param> audio_params() {
  std::vector<Param> params;
  for (const auto more : {gst::input_params, channel_params, timeline_params}) {
    std::ranges::move(more(), std::back_inserter(params));
  }
  return params;
}

}  // namespace

void add_audio(Registry& registry) {
  gst::forbid_tls_resumption();
  registry.add(SourceType{
      .name = "audio",
      .help = "Samples from a file, a stream or a GStreamer description, at their own rate and "
              "channel count. Full scale is ±1, times `scale`.",
      .params = audio_params(),
      .gives = Kind::samples,
      .make = [](const Setting& params) { return std::make_unique<AudioSource>(params); },
      .ends_by_itself = gst::launch_ends_by_itself,
  });
}

}  // namespace penstock
