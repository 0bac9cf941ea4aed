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

/// Of fixed caps among the accepted ones.
BlockFormat block_format_of(const GstCaps* caps) {
  const GstStructure* fields = gst_caps_get_structure(caps, 0);
  const std::string_view name = gst_structure_get_string(fields, "format");
  const Width& width = *std::ranges::find(kWidths, name, &Width::name);
  int rate_hz = 0;
  int channels = 0;
  gst_structure_get_int(fields, "rate", &rate_hz);
  gst_structure_get_int(fields, "channels", &channels);
  return {.rate_hz = static_cast<double>(rate_hz),
          .channels = static_cast<std::uint32_t>(channels),
          .samples = width.samples,
          .unit = width.unit};
}

}  // namespace

BlockSink::BlockSink(Playback& playback, Ingest& ingest, Timeline& timeline, const Setting& params)
    : playback_(playback),
      ingest_(ingest),
      timeline_(timeline),
      params_(params),
      convert_(playback.add("audioconvert")) {
  gst_util_set_object_arg(G_OBJECT(convert_), "dithering", "none");
  GstElement* sink = playback.add("fakesink");
  g_object_set(sink, "async", FALSE, "sync", FALSE, nullptr);
  gst_element_link_filtered(convert_, sink, accepted_caps().get());

  const Handle<GstPad> pad = pad_of(sink, "sink");
  playback.probe(pad.get(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, [this](GstPadProbeInfo* info) {
    on_event(gst_pad_probe_info_get_event(info));
    return GST_PAD_PROBE_OK;
  });
  playback.consume(pad.get(), [this](GstBuffer* buffer) { return take(buffer); });
}

void BlockSink::on_event(GstEvent* event) {
  if (!GST_EVENT_IS_SERIALIZED(event)) return;
  const std::scoped_lock lock(mutex_);
  if (GST_EVENT_TYPE(event) == GST_EVENT_CAPS) set_format(block_format_of(caps_of(event)));
  if (GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT) gst_event_copy_segment(event, &segment_);
  // Here rather than in `finish`, since the last block is paced too.
  if (GST_EVENT_TYPE(event) == GST_EVENT_EOS && blocks_) blocks_->flush();
}

void BlockSink::set_format(const BlockFormat& format) {
  if (blocks_ && blocks_->format() == format) return;
  if (blocks_) blocks_->flush();
  try {
    check_channel_params(params_, format.channels);
  } catch (const SettingError& error) {
    throw SourceError(SourceState::unsupported, concat(error.key, ' ', error.what()));
  }
  blocks_.emplace(ingest_, timeline_, format, playback_.ending());
  gaps_.emplace(format.rate_hz);
}

bool BlockSink::take(GstBuffer* buffer) {
  const std::scoped_lock lock(mutex_);
  if (!blocks_ || !gaps_) throw SourceError(SourceState::failed, "audio came before its format");
  if (playback_.is_live()) timeline_.set_live();
  const std::size_t samples = gst_buffer_get_size(buffer) / sample_bytes(blocks_->format());
  if (samples == 0) return true;

  const GapFinder::Verdict verdict = gaps_->next(stamp_of(buffer, segment_), samples);
  if (verdict.restarts) blocks_->restart();
  if (verdict.missing > 0) blocks_->skip(verdict.missing);

  GstMapInfo map{};
  if (!gst_buffer_map(buffer, &map, GST_MAP_READ)) {
    throw SourceError(SourceState::failed, "cannot read the decoder's output");
  }
  const auto unmap = [buffer](GstMapInfo* info) { gst_buffer_unmap(buffer, info); };
  const std::unique_ptr<GstMapInfo, decltype(unmap)> mapped(&map, unmap);
  blocks_->append(std::as_bytes(std::span(map.data, map.size)));
  quiet_at_ns_ = steady_ns() + quiet_ns(static_cast<double>(samples) / blocks_->format().rate_hz);
  return blocks_->is_open();
}

void BlockSink::flush_if_quiet() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock && blocks_ && playback_.is_live() && steady_ns() >= quiet_at_ns_) blocks_->flush();
}

void BlockSink::finish() {
  if (blocks_) blocks_->flush();
}

}  // namespace penstock::gst
