// Compressed video from many sources through preprocess and motion: at their own pace, and unpaced.
//
// The clip is 1080p H.264 at 4 Mb/s, with a keyframe every 64 frames. Paced, RTSP cameras send 30
// frames a second, and the 30 s that count begin 3 s after the last source is up. The driver is
// then still making sessions, so that shows the start of a nearly full GPU, and `fleet` what
// follows. `processed_ratio` leaves out frames that are still on their way 1 s after that time, and
// `lost_since_start` tells those from losses. Latency runs from when a frame was due to the sink's
// thread, and cores leave out the cameras' own. Unpaced, the sources loop a file, and
// `decode_ratio` is their rate over bare NVDEC's.

#include <cstring>
#include <fstream>
#include <mutex>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "tests/bench/bare/decoder.hpp"
#include "tests/bench/benchmarks.hpp"
#include "tests/bench/cameras/video_sources.hpp"
#include "tests/bench/rtsp/cameras.hpp"
#include "tests/support/scratch_folder.hpp"

namespace penstock::bench {
namespace {

Clip scene_clip(const Context& context) {
  const Inputs scene = make_scene(context, MemoryKind::pinned, 1);
  const auto draw = [&](int frame, std::span<std::uint8_t> picture) {
    std::memcpy(picture.data(), scene.at(frame % kSceneFrames), picture.size());
  };
  return make_clip(
      {.name = "scene", .mode = kSceneMode, .group_frames = 8 * kSceneFrames, .draw = draw},
      context.clips);
}

Setting::Table source_params(const Context& context, const char* key, const std::string& value) {
  return {{key, value}, {"decode", context.device->is_gpu() ? "hardware" : "software"}};
}

/// The frames that count are those that the cameras were due to send within the time.
Figures paced(const Context& context, const Clip& clip, std::size_t count) {
  const int seconds = 6 * context.repeats;
  RtspCameras cameras(clip, count, RtspCameras::Start::on_request);
  std::vector<Setting::Table> sources;
  sources.reserve(count);
  for (std::size_t k = 0; k < count; ++k)
    sources.push_back(source_params(context, "uri", cameras.uri(k)));

  std::mutex mutex;
  std::optional<std::int64_t> from_ns;
  std::vector<double> latencies_ms;
  const auto take = [&](std::size_t source, std::int64_t frame) {
    const std::int64_t due_ns = cameras.due_ns(source, frame);
    const std::scoped_lock lock(mutex);
    if (!from_ns || due_ns < *from_ns || due_ns >= *from_ns + seconds * kNsPerSecond) return;
    latencies_ms.push_back(1000 * to_seconds(steady_ns() - due_ns));
  };
  const double idle_mib = used_gpu_mib(context);
  const std::int64_t start_ns = steady_ns();
  const VideoSources running(context, sources, take);
  Figures figures{{"sources", static_cast<double>(count)},
                  {"all_up_s", to_seconds(steady_ns() - start_ns)}};
  running.check();
  // The last to start have been sending while their decoders were made.
  sleep_s(3);

  const double cpu_before_s = process_cpu_s() - cameras.cpu_s();
  std::unique_lock lock(mutex);
  from_ns = steady_ns();
  lock.unlock();
  sleep_s(seconds);
  figures["cores"] = (process_cpu_s() - cameras.cpu_s() - cpu_before_s) / seconds;
  figures["gpu_mib_per_source"] = (used_gpu_mib(context) - idle_mib) / figures["sources"];
  sleep_s(1);
  running.check();

  lock.lock();
  from_ns.reset();
  figures["frames"] = figures["sources"] * clip.fps * seconds;
  figures["processed_ratio"] = static_cast<double>(latencies_ms.size()) / figures["frames"];
  figures["lost_since_start"] = static_cast<double>(running.lost());
  figures["p50_ms"] = quantile(latencies_ms, 0.5);
  figures["p99_ms"] = quantile(latencies_ms, 0.99);
  figures["max_ms"] = quantile(latencies_ms, 1);
  return figures;
}

double frames_per_s(const Context& context, const std::function<std::uint64_t()>& frames) {
  sleep_s(1);
  const Trial trial = [&]() -> Figures {
    const std::uint64_t before = frames();
    const std::int64_t start_ns = steady_ns();
    sleep_s(0.6);
    return {{"rate", static_cast<double>(frames() - before) / to_seconds(steady_ns() - start_ns)}};
  };
  return interleave(context, {{"", trial}})[""]["rate"];
}

Figures unpaced(const Context& context, const Clip& clip, std::size_t count) {
  const ScratchFolder folder;
  const std::string path = folder.path("clip.h264");
  for (std::ofstream file(path); const std::string& frame : clip.frames) file << frame;
  const std::string input = concat("multifilesrc loop=true location=", path,
                                   " caps=video/x-h264,stream-format=byte-stream ! h264parse");
  const double bare = bare_frames_per_s(context, clip);
  const VideoSources running(context, {count, source_params(context, "launch", input)}, nullptr);
  const double ours = frames_per_s(context, [&] { return running.processed(); });
  running.check();
  return {{"unpaced_per_s", ours}, {"bare_per_s", bare}, {"decode_ratio", ours / bare}};
}

}  // namespace

Figures cameras(const Context& context) {
  const std::size_t count = context.cameras.value_or(context.device->is_gpu() ? 160 : 2);
  const Clip clip = scene_clip(context);
  Figures figures = paced(context, clip, count);
  figures.merge(unpaced(context, clip, count));
  return figures;
}

}  // namespace penstock::bench
