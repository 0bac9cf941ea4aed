#include "tests/bench/rtsp/clip.hpp"

#include <gst/app/app.h>

#include <cmath>
#include <filesystem>
#include <fstream>

#include "pipeline/api/log.hpp"
#include "plugins/sources/gstreamer/handles.hpp"
#include "plugins/sources/gstreamer/installation.hpp"

namespace penstock::bench {
namespace {

/// The access unit delimiter, with which the encoder begins each frame.
constexpr std::string_view kDelimiter("\0\0\0\1\x09", 5);

/// Encoded first and thrown away, while the rate control settles.
constexpr int kLeadInFrames = 60;
/// The encoder stays a little under what it is asked for.
constexpr double kFirstAskRatio = 1.05;
constexpr int kMostEncodings = 6;
constexpr double kBitRateTolerance = 0.03;

std::vector<std::string> encode(const ClipRecipe& recipe, long asked_kbit_per_s) {
  const VideoMode& mode = recipe.mode;
  gst::start();
  const std::string description = concat(
      "appsrc name=in format=time block=true ! video/x-raw,format=NV12,colorimetry=bt709",
      ",width=", mode.width, ",height=", mode.height, ",framerate=", mode.fps,
      "/1 ! x264enc speed-preset=veryfast bframes=0 aud=true option-string=scenecut=0",
      " bitrate=", asked_kbit_per_s, " key-int-max=", recipe.group_frames,
      " ! video/x-h264,stream-format=byte-stream,profile=high ! appsink name=out sync=false");
  const auto pipeline = gst::adopt(gst_parse_launch(description.c_str(), nullptr));
  const gst::Handle<GstElement> in(gst_bin_get_by_name(GST_BIN(pipeline.get()), "in"));
  const gst::Handle<GstElement> out(gst_bin_get_by_name(GST_BIN(pipeline.get()), "out"));
  if (!in || !out) throw std::runtime_error("GStreamer lacks appsrc or x264enc");

  const int kept = recipe.groups * recipe.group_frames;
  const int lead_in =
      recipe.meets_bit_rate ? kLeadInFrames / recipe.group_frames * recipe.group_frames : 0;
  gst_element_set_state(pipeline.get(), GST_STATE_PLAYING);
  std::vector<std::uint8_t> picture(static_cast<std::size_t>(mode.width) * mode.height * 3 / 2);
  for (int frame = 0; frame < lead_in + kept; ++frame) {
    recipe.draw(((frame - lead_in) % kept + kept) % kept, picture);
    GstBuffer* buffer = gst_buffer_new_memdup(picture.data(), picture.size());
    buffer->pts = frame * GST_SECOND / mode.fps;
    gst_app_src_push_buffer(GST_APP_SRC(in.get()), buffer);
  }
  gst_app_src_end_of_stream(GST_APP_SRC(in.get()));

  std::vector<std::string> frames;
  for (int frame = 0; frame < lead_in + kept; ++frame) {
    GstSample* sample = gst_app_sink_try_pull_sample(GST_APP_SINK(out.get()), 60 * GST_SECOND);
    if (!sample) break;
    GstBuffer* buffer = gst_sample_get_buffer(sample);
    std::string bytes(gst_buffer_get_size(buffer), '\0');
    gst_buffer_extract(buffer, 0, bytes.data(), bytes.size());
    gst_sample_unref(sample);
    if (frame >= lead_in) frames.push_back(std::move(bytes));
  }
  gst_element_set_state(pipeline.get(), GST_STATE_NULL);
  if (std::ssize(frames) != kept) throw std::runtime_error("x264enc did not encode the scene");
  return frames;
}

std::vector<std::string> frames_of(std::string_view stream) {
  std::vector<std::string> frames;
  for (std::size_t at = stream.find(kDelimiter); at != std::string_view::npos;) {
    const std::size_t begin = std::exchange(at, stream.find(kDelimiter, at + 1));
    frames.emplace_back(stream.substr(begin, at - begin));
  }
  return frames;
}

/// The file is renamed into place, so that a run that is cut short leaves no part of a clip.
void save(const Clip& clip, const std::filesystem::path& path) {
  std::filesystem::create_directories(path.parent_path());
  const std::string draft = path.string() + ".new";
  std::ofstream file(draft, std::ios::binary);
  for (const std::string& frame : clip.frames) file << frame;
  if (!file.flush()) throw std::runtime_error("cannot write " + draft);
  std::filesystem::rename(draft, path);
}

}  // namespace

double Clip::kbit_per_s() const {
  std::size_t bytes = 0;
  for (const std::string& frame : frames) bytes += frame.size();
  return static_cast<double>(8 * bytes * fps) / static_cast<double>(1000 * frames.size());
}

Clip make_clip(const ClipRecipe& recipe, const std::string& cache_folder) {
  const VideoMode& mode = recipe.mode;
  const int frames = recipe.groups * recipe.group_frames;
  const std::string path = concat(cache_folder, '/', recipe.name, '-', mode.width, 'x', mode.height,
                                  '-', mode.fps, "fps-", mode.kbit_per_s, "k-", frames, ".h264");
  Clip clip{.fps = mode.fps, .group_frames = recipe.group_frames};
  if (std::ifstream file(path, std::ios::binary); file && !cache_folder.empty()) {
    clip.frames = frames_of(concat(file.rdbuf()));
    if (std::ssize(clip.frames) == frames) return clip;
  }

  double asked_kbit_per_s = mode.kbit_per_s * (recipe.meets_bit_rate ? kFirstAskRatio : 1);
  for (int attempt = 0; attempt < kMostEncodings; ++attempt) {
    clip.frames = encode(recipe, std::lround(asked_kbit_per_s));
    const double reached = clip.kbit_per_s() / mode.kbit_per_s;
    if (!recipe.meets_bit_rate || std::abs(reached - 1) <= kBitRateTolerance) break;
    asked_kbit_per_s /= reached;
  }
  if (!cache_folder.empty()) save(clip, path);
  return clip;
}

}  // namespace penstock::bench
