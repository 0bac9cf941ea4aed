#include "plugins/sources/video/decoder_choice.hpp"

#include "pipeline/api/log.hpp"
#include "plugins/sources/gstreamer/installation.hpp"
#include "plugins/sources/video/frame_format.hpp"
#include "plugins/sources/video/nvdec.hpp"

namespace penstock::gst {
namespace {

/// Such as `video/x-h264, profile high-4:2:2, 1920×1080`.
std::string stream_at(GstPad* pad) {
  const Handle<GstCaps> caps(gst_pad_get_current_caps(pad));
  if (!caps) return "this stream";
  const GstStructure* fields = gst_caps_get_structure(caps.get(), 0);
  const char* profile = gst_structure_get_string(fields, "profile");
  const auto [width, height] = size_of(fields);
  return concat(gst_structure_get_name(fields), profile ? concat(", profile ", profile) : "",
                width > 0 ? concat(", ", width, "×", height) : "");
}

}  // namespace

const CudaContext* DecoderChoice::set_up(Playback& playback, Ingest& ingest) {
  uses_hardware_ = false;
  const std::optional<int> gpu = ingest.gpu();
  if (needs_hardware_ && !gpu) do_without(ingest, "its pipeline runs on the CPU");
  if (!wants_hardware_ || !gpu || std::exchange(hardware_failed_, false)) return nullptr;

  const CudaContext* context = nullptr;
  try {
    if (has_nvdec()) context = &CudaContext::of(*gpu);
  } catch (const SourceError& error) {
    do_without(ingest, error.what());
    return nullptr;
  }
  playback.on_decoder(
      [this, &playback, &ingest](GstElement* decoder) { watch(playback, ingest, decoder); });
  if (!context) return nullptr;
  context->share_with(playback.pipeline());
  playback.allow_hardware([&playback, gpu](GstElement* bin) {
    if (playback.can_stall()) load_nvdec();  // Now, or that time would pass for a stall.
    if (factory_of(bin) == "decodebin") prefer_nvdec(playback, bin, *gpu);
  });
  return context;
}

/// `decodebin` may try a decoder and take it out again, so only a packet shows which one it kept.
void DecoderChoice::watch(Playback& playback, const Ingest& ingest, GstElement* decoder) {
  const bool is_hardware = is_a(decoder, GST_ELEMENT_FACTORY_TYPE_HARDWARE);
  const Handle<GstPad> input = pad_of(decoder, "sink");
  const auto on_packet = [this, &ingest, is_hardware, pad = input.get()](GstPadProbeInfo*) {
    uses_hardware_ = is_hardware;
    if (is_hardware) return GST_PAD_PROBE_REMOVE;
    do_without(ingest, has_nvdec() ? "NVDEC does not take " + stream_at(pad)
                                   : concat("GStreamer has no NVDEC; ", kHowToGetNvdec));
    return GST_PAD_PROBE_REMOVE;
  };
  // One that a `launch` names is the user's choice.
  if (factory_of(GST_ELEMENT_PARENT(decoder)) == "decodebin") {
    playback.probe(input.get(), GST_PAD_PROBE_TYPE_BUFFER, on_packet);
  }
  if (is_hardware) set_up_nvdec(playback, decoder);
}

bool DecoderChoice::falls_back(const Playback& playback, const Ingest& ingest,
                               const SourceError& error) {
  if (!uses_hardware_ || needs_hardware_ || !playback.may_be_decoder_fault()) return false;
  do_without(ingest, concat("NVDEC failed: ", error.what()));
  return hardware_failed_ = true;
}

void DecoderChoice::do_without(const Ingest& ingest, const std::string& reason) {
  if (needs_hardware_) {
    throw SourceError(SourceState::unsupported, concat(R"(decode is "hardware", but )", reason));
  }
  const std::scoped_lock lock(told_mutex_);
  if (std::exchange(told_, reason) == reason) return;
  log(LogLevel::warn, "source \"", ingest.info().name, "\": decoding in software, since ", reason);
}

}  // namespace penstock::gst
