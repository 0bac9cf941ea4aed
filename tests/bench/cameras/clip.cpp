#include "tests/bench/cameras/clip.hpp"

#include <gst/app/app.h>

#include "pipeline/api/log.hpp"
#include "plugins/sources/gstreamer/installation.hpp"
#include "tests/bench/harness/scene.hpp"

namespace penstock::bench {

std::vector<CodedFrame> encode_scene(const Context& context) {
  constexpr std::size_t kFrames = 8 * kSceneFrames;
  gst::start();
  const std::string description = concat(
      "appsrc name=in format=time ! video/x-raw,format=NV12,colorimetry=bt709,width=", kSceneWidth,
      ",height=", kSceneHeight, ",framerate=", kClipFps,
      "/1 ! x264enc speed-preset=veryfast bitrate=4000 bframes=0 option-string=scenecut=0"
      " ! video/x-h264,stream-format=byte-stream,profile=high ! appsink name=out sync=false");
  const auto pipeline = gst::adopt(gst_parse_launch(description.c_str(), nullptr));
  const gst::Handle<GstElement> in(gst_bin_get_by_name(GST_BIN(pipeline.get()), "in"));
  const gst::Handle<GstElement> out(gst_bin_get_by_name(GST_BIN(pipeline.get()), "out"));
  if (!in || !out) throw std::runtime_error("GStreamer lacks appsrc or x264enc");

  const Inputs scene = make_scene(context, MemoryKind::pinned, 1);
  gst_element_set_state(pipeline.get(), GST_STATE_PLAYING);
  for (std::size_t frame = 0; frame < kFrames; ++frame) {
    GstBuffer* buffer = gst_buffer_new_memdup(scene.at(frame % kSceneFrames), kSceneBytes);
    buffer->pts = frame * GST_SECOND / kClipFps;
    gst_app_src_push_buffer(GST_APP_SRC(in.get()), buffer);
  }
  gst_app_src_end_of_stream(GST_APP_SRC(in.get()));
  std::vector<CodedFrame> frames;
  while (GstSample* sample =
             gst_app_sink_try_pull_sample(GST_APP_SINK(out.get()), 60 * GST_SECOND)) {
    GstBuffer* buffer = gst_sample_get_buffer(sample);
    CodedFrame& frame = frames.emplace_back(gst_buffer_get_size(buffer), '\0');
    gst_buffer_extract(buffer, 0, frame.data(), frame.size());
    gst_sample_unref(sample);
  }
  gst_element_set_state(pipeline.get(), GST_STATE_NULL);
  if (frames.size() != kFrames) throw std::runtime_error("x264enc did not encode the scene");
  return frames;
}

}  // namespace penstock::bench
