// Compressed video from many sources through preprocess and motion: at their own pace, and unpaced.

#include <gst/gst.h>

#include <fstream>
#include <mutex>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sources/video/cuda_context.hpp"
#include "tests/bench/benchmarks.hpp"
#include "tests/bench/cameras/fleet.hpp"
#include "tests/bench/cameras/rtsp_cameras.hpp"
#include "tests/support/scratch_folder.hpp"

#ifdef PENSTOCK_WITH_CUDA
#include <cuda_runtime.h>
#endif

namespace penstock::bench {
namespace {

/// Of the whole GPU, since a decoder's memory is the driver's own.
double used_gpu_mib([[maybe_unused]] const Context& context) {
  std::size_t free = 0;
  std::size_t total = 0;
#ifdef PENSTOCK_WITH_CUDA
  if (context.device->is_gpu()) cudaMemGetInfo(&free, &total);
#endif
  return static_cast<double>((total - free) >> 20);
}

Setting::Table source_params(const Context& context, const char* key, const std::string& value) {
  return {{key, value}, {"decode", context.device->is_gpu() ? "hardware" : "software"}};
}

/// The frames that count are those that the cameras were due to send within the time.
Figures paced(const Context& context, const std::vector<CodedFrame>& clip, std::size_t count) {
  const int seconds = 6 * context.repeats;
  RtspCameras cameras(clip, count);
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
  const Fleet fleet(context, sources, take);
  Figures figures{{"sources", static_cast<double>(count)},
                  {"all_up_s", to_seconds(steady_ns() - start_ns)}};
  fleet.check();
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
  fleet.check();

  lock.lock();
  from_ns.reset();
  figures["frames"] = figures["sources"] * kClipFps * seconds;
  figures["processed_ratio"] = static_cast<double>(latencies_ms.size()) / figures["frames"];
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

/// The ceiling: pipelines that decode and do nothing more. On a GPU they share one context and
/// leave their frames there, which is GStreamer at its best.
double bare_frames_per_s(const Context& context, const std::string& input, std::size_t count) {
  struct Bare {
    Bare() = default;
    Bare(const Bare&) = delete;
    Bare& operator=(const Bare&) = delete;
    ~Bare() { gst_element_set_state(pipeline.get(), GST_STATE_NULL); }

    std::atomic<std::uint64_t> frames = 0;
    gst::Handle<GstElement> pipeline;
  };
  const std::optional<int> gpu = context.device->cuda_index();
  const std::string description =
      concat(input, gpu ? " ! nvh264dec ! video/x-raw(memory:CUDAMemory)" : " ! decodebin",
             " ! fakesink name=out sync=false async=false signal-handoffs=true");
  std::vector<Bare> all(count);
  {
    std::vector<std::jthread> starters;
    for (Bare& bare : all) {
      bare.pipeline = gst::adopt(gst_parse_launch(description.c_str(), nullptr));
      const gst::Handle<GstElement> out(gst_bin_get_by_name(GST_BIN(bare.pipeline.get()), "out"));
      g_signal_connect_swapped(out.get(), "handoff", G_CALLBACK(+[](Bare* own) { ++own->frames; }),
                               &bare);
      if (gpu) gst::CudaContext::of(*gpu).share_with(bare.pipeline.get());
      starters.emplace_back(gst_element_set_state, bare.pipeline.get(), GST_STATE_PLAYING);
    }
  }
  const std::int64_t deadline_ns = steady_ns() + kStartLimitNs;
  for (const Bare& bare : all) {
    wait_until([&] { return bare.frames > 0; }, deadline_ns, "a bare decoder did not start");
  }
  const double rate = frames_per_s(context, [&] {
    std::uint64_t sum = 0;
    for (const Bare& bare : all) sum += bare.frames;
    return sum;
  });
  std::vector<std::jthread> stoppers;
  for (Bare& bare : all)
    stoppers.emplace_back(gst_element_set_state, bare.pipeline.get(), GST_STATE_NULL);
  return rate;
}

Figures unpaced(const Context& context, const std::vector<CodedFrame>& clip, std::size_t count) {
  const ScratchFolder folder;
  const std::string path = folder.path("clip.h264");
  for (std::ofstream file(path); const CodedFrame& frame : clip) file << frame;
  const std::string input = concat("multifilesrc loop=true location=", path,
                                   " caps=video/x-h264,stream-format=byte-stream ! h264parse");
  const double bare = bare_frames_per_s(context, input, count);
  const Fleet fleet(context, {count, source_params(context, "launch", input)}, nullptr);
  const double ours = frames_per_s(context, [&] { return fleet.processed(); });
  fleet.check();
  return {{"unpaced_per_s", ours}, {"bare_per_s", bare}, {"decode_ratio", ours / bare}};
}

}  // namespace

Figures cameras(const Context& context) {
  const std::size_t count = context.cameras.value_or(context.device->is_gpu() ? 160 : 2);
  const std::vector<CodedFrame> clip = encode_scene(context);
  Figures figures = paced(context, clip, count);
  figures.merge(unpaced(context, clip, count));
  return figures;
}

}  // namespace penstock::bench
