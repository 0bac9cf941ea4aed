#include "plugins/sources/audio/block_sink.hpp"

#include <algorithm>
#include <array>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sources/gstreamer/stamps.hpp"

namespace penstock::gst {
namespace {

struct Width {
  std::string_view name;
  SampleFormat samples;
  double unit;
};

/// These reach the device as they are. `audioconvert` takes the others to the nearest that loses
/// nothing, or to 32 bits.
constexpr auto kWidths = std::to_array<Width>({
    {"F32LE", SampleFormat::f32le, 1},
    {"S16LE", SampleFormat::i16le, 0x1p-15},
    {"S32LE", SampleFormat::i32le, 0x1p-31},
    {"F32BE", SampleFormat::f32be, 1},
    {"S16BE", SampleFormat::i16be, 0x1p-15},
    {"S32BE", SampleFormat::i32be, 0x1p-31},
});

Handle<GstCaps> accepted_caps() {
  std::string names;
  for (const Width& width : kWidths) names += concat(names.empty() ? "" : ",", width.name);
  return Handle<GstCaps>(
      gst_caps_from_string(concat("audio/x-raw,layout=interleaved,format={", names, '}').c_str()));
}

/// Of fixed caps among the accepted ones, but for the channels.
BlockFormat block_format_of(const GstCaps* caps) {
  const GstStructure* fields = gst_caps_get_structure(caps, 0);
  const std::string_view name = gst_structure_get_string(fields, "format");
  const Width& width = *std::ranges::find(kWidths, name, &Width::name);
  int rate_hz = 0;
  gst_structure_get_int(fields, "rate", &rate_hz);
  return {.rate_hz = static_cast<double>(rate_hz), .samples = width.samples, .unit = width.unit};
}

}  // namespace

BlockSink::BlockSink(Playback& playback, Ingest& ingest, Timeline& timeline)
    : playback_(playback),
      ingest_(ingest),
      timeline_(timeline),
      convert_(playback.add("audioconvert")) {
  gst_util_set_object_arg(G_OBJECT(convert_), "dithering", "none");
  GstElement* sink = playback.add("fakesink");
  g_object_set(sink, "async", FALSE, "sync", FALSE, nullptr);
  gst_element_link_filtered(convert_, sink, accepted_caps().get());

  playback.probe(pad_of(convert_, "sink").get(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
                 [this](GstPadProbeInfo* info) {
                   hide_channels(info);
                   return GST_PAD_PROBE_OK;
                 });
  const Handle<GstPad> pad = pad_of(sink, "sink");
  playback.probe(pad.get(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, [this](GstPadProbeInfo* info) {
    on_event(gst_pad_probe_info_get_event(info));
    return GST_PAD_PROBE_OK;
  });
  playback.consume(pad.get(), [this](GstBuffer* buffer) { return take(buffer); });
  playback.tick([this] { flush_if_quiet(); });
}

/// `audioconvert` is shown interleaved audio as one channel. It would warn of channels that name no
/// loudspeaker, as a recording of sensors does not, and it crashes on 64 or more.
void BlockSink::hide_channels(GstPadProbeInfo* info) {
  constexpr int kMaxPlanarChannels = 63;
  GstEvent* event = gst_pad_probe_info_get_event(info);
  if (GST_EVENT_TYPE(event) != GST_EVENT_CAPS) return;
  const Handle<GstCaps> caps(gst_caps_copy(caps_of(event)));
  GstStructure* fields = gst_caps_get_structure(caps.get(), 0);
  gst_structure_get_int(fields, "channels", &channels_);
  if (g_strcmp0(gst_structure_get_string(fields, "layout"), "non-interleaved") == 0) {
    if (channels_ <= kMaxPlanarChannels) return;
    throw SourceError(SourceState::unsupported,
                      concat("it has ", channels_,
                             " channels, and the limit for audio that is not "
                             "interleaved is ",
                             kMaxPlanarChannels));
  }
  gst_structure_set(fields, "channels", G_TYPE_INT, 1, nullptr);
  gst_structure_remove_field(fields, "channel-mask");
  info->data = gst_event_new_caps(caps.get());
  gst_event_unref(event);
}

void BlockSink::on_event(GstEvent* event) {
  if (GST_EVENT_TYPE(event) == GST_EVENT_CAPS) format_ = block_format_of(caps_of(event));
  if (GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT) gst_event_copy_segment(event, &segment_);
  // The last block is paced like the others, which it would not be once the playback has ended.
  if (GST_EVENT_TYPE(event) == GST_EVENT_EOS) flush();
}

bool BlockSink::take(GstBuffer* buffer) {
  const std::scoped_lock lock(mutex_);
  if (format_.rate_hz == 0) throw SourceError(SourceState::failed, "audio came before its format");
  format_.channels = channels_;
  if (!stream_ || stream_->blocks.format() != format_) {
    if (stream_) stream_->blocks.flush();
    stream_.emplace(
        Stream{{ingest_, timeline_, format_, playback_.ending()}, GapFinder(format_.rate_hz)});
  }
  auto& [blocks, gaps] = *stream_;
  if (playback_.is_live()) timeline_.set_live();
  const std::size_t samples = gst_buffer_get_size(buffer) / sample_bytes(format_);
  if (samples == 0) return true;

  const GapFinder::Verdict verdict = gaps.next(stamp_of(buffer, segment_), samples);
  if (verdict.restarts) blocks.restart();
  if (verdict.missing > 0) blocks.skip(verdict.missing);
  gaps.log_shortfall(ingest_.info().name, playback_.is_live());

  GstMapInfo map{};
  if (!gst_buffer_map(buffer, &map, GST_MAP_READ)) {
    throw SourceError(SourceState::failed, "cannot read the decoder's output");
  }
  const auto unmap = [buffer](GstMapInfo* info) { gst_buffer_unmap(buffer, info); };
  const std::unique_ptr<GstMapInfo, decltype(unmap)> mapped(&map, unmap);
  blocks.append(std::as_bytes(std::span(map.data, map.size)));
  quiet_at_ns_ = steady_ns() + quiet_ns(static_cast<double>(samples) / format_.rate_hz);
  return blocks.is_open();
}

void BlockSink::flush() {
  const std::scoped_lock lock(mutex_);
  if (stream_) stream_->blocks.flush();
}

void BlockSink::flush_if_quiet() {
  if (!playback_.is_live()) return;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock && stream_ && steady_ns() >= quiet_at_ns_) stream_->blocks.flush();
}

}  // namespace penstock::gst
