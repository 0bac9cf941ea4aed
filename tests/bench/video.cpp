// Video through preprocess and motion: flooded, paced and absent.
//
// `link_ratio` is the share of what one large copy moves, and `vs_opencv` the rate over that of an
// OpenCV loop on as many threads. In `latency`, a lone frame goes up inside its graph. On an H100
// that saved 3 µs, and 18 µs beside eight processes that each add NumPy arrays of 256 MiB.

#include <atomic>
#include <opencv2/imgproc.hpp>

#include "pipeline/api/clock.hpp"
#include "tests/bench/benchmarks.hpp"
#include "tests/bench/harness/scene.hpp"

namespace penstock::bench {
namespace {

/// What one would write instead: the usual motion detector in OpenCV, for one source.
class OpenCvMotion {
 public:
  /// Returns the number of objects.
  int step(const std::byte* frame) {
    const cv::Mat luma(kSceneHeight, kSceneWidth, CV_8UC1, const_cast<std::byte*>(frame));
    cv::resize(luma, grey_, {640, 360}, 0, 0, cv::INTER_AREA);
    if (background_.empty()) grey_.convertTo(background_, CV_32F);
    background_.convertTo(mask_, CV_8U);
    cv::absdiff(grey_, mask_, mask_);
    cv::threshold(mask_, mask_, 15, 255, cv::THRESH_BINARY);
    cv::morphologyEx(mask_, mask_, cv::MORPH_OPEN, cv::Mat());
    cv::accumulateWeighted(grey_, background_, 1.0 / 150);
    return cv::connectedComponentsWithStats(mask_, labels_, boxes_, centres_) - 1;
  }

 private:
  cv::Mat grey_, background_, mask_, labels_, boxes_, centres_;
};

/// A thread for each core, each with its share of the sources.
Figures opencv_loop(const Inputs& scene, double seconds) {
  cv::setNumThreads(0);
  const std::size_t sources = scene.count() / kSceneFrames;
  const std::size_t cores = std::min<std::size_t>(std::thread::hardware_concurrency(), sources);
  std::atomic<std::uint64_t> frames{0};
  std::atomic<std::uint64_t> objects{0};
  std::vector<std::jthread> threads;
  for (std::size_t core = 0; core < cores; ++core) {
    threads.emplace_back([&, core](const std::stop_token& stop) {
      std::vector<OpenCvMotion> detectors(sources);
      for (std::size_t frame = 0; !stop.stop_requested(); ++frame) {
        for (std::size_t source = core; source < sources; source += cores) {
          objects += detectors[source].step(scene.at(source * kSceneFrames + frame % kSceneFrames));
          ++frames;
        }
      }
    });
  }
  sleep_s(seconds / 5);
  const std::uint64_t before = frames;
  const std::int64_t start_ns = steady_ns();
  sleep_s(seconds);
  const double rate = static_cast<double>(frames - before) / to_seconds(steady_ns() - start_ns);
  threads.clear();
  if (objects == 0) throw std::runtime_error("the OpenCV loop found no motion");
  return {{"items_per_s", rate}};
}

}  // namespace

Figures raw_video(const Context& context) {
  const Inputs scene = make_scene(context, MemoryKind::pinned, 64);
  Solo solo(context, motion_load(scene));
  const bool on_gpu = context.device->is_gpu();
  const double seconds = on_gpu ? 0.5 : 1.5;
  auto medians = interleave(
      context,
      {{"penstock", [&] { return solo.load.run(seconds); }},
       {"peer", on_gpu ? link_trial(context) : [&] { return opencv_loop(scene, seconds); }}});
  Figures& figures = medians["penstock"];
  Figures& peer = medians["peer"];
  if (on_gpu) {
    figures["link_gb_per_s"] = peer["bytes_per_s"] / 1e9;
    figures["link_ratio"] = figures["items_per_s"] * kSceneBytes / peer["bytes_per_s"];
  } else {
    figures["opencv_items_per_s"] = peer["items_per_s"];
    figures["vs_opencv"] = figures["items_per_s"] / peer["items_per_s"];
  }
  return figures;
}

/// One repeat has too few frames for a 99th percentile, so the repeats are pooled.
Figures latency(const Context& context) {
  const Inputs scene = make_scene(context, MemoryKind::pinned, 1);
  std::vector<double> wake_us;
  std::vector<double> before_us;
  std::vector<double> upload_us;
  std::vector<double> on_device_us;
  const auto keep = [&](const JobTrace& job) {
    const auto us = [](std::int64_t ns) { return static_cast<double>(ns) / 1000; };
    wake_us.push_back(us(job.launched_ns - job.ready_ns));
    before_us.push_back(us(job.spans.front().begin_ns - job.launched_ns));
    upload_us.push_back(us(job.spans.front().end_ns - job.spans.front().begin_ns));
    on_device_us.push_back(us(job.spans.back().end_ns - job.spans.front().begin_ns));
  };
  Solo solo(context, motion_load(scene, {.on_job = keep}));
  solo.load.run(0.1, 30);  // The first frame binds the source, which allocates.
  const double cpu_before_s = process_cpu_s();
  const std::int64_t start_ns = steady_ns();
  Figures figures = solo.load.run(2.5 * context.repeats, 30);
  const double cores = (process_cpu_s() - cpu_before_s) / to_seconds(steady_ns() - start_ns);
  const std::vector<double>& latencies_us = solo.load.latencies_us();
  return {{"frames", static_cast<double>(latencies_us.size())},
          {"p50_us", quantile(latencies_us, 0.5)},
          {"p99_us", quantile(latencies_us, 0.99)},
          {"cores", cores},
          {"wake_us", quantile(wake_us, 0.5)},
          {"launch_us", quantile(before_us, 0.5)},
          {"on_device_us", quantile(on_device_us, 0.5)},
          {"upload_us", quantile(upload_us, 0.5)},
          {"preprocess_us", figures["preprocess_us"]},
          {"motion_us", figures["motion_us"]}};
}

Figures idle(const Context& context) {
  const Inputs scene = make_scene(context, MemoryKind::pinned, 4);
  Solo solo(context, motion_load(scene));
  solo.load.run(0.1);
  const auto trial = []() -> Figures {
    constexpr double kSeconds = 0.5;
    const double before_s = process_cpu_s();
    sleep_s(kSeconds);
    return {{"cores", (process_cpu_s() - before_s) / kSeconds}};
  };
  return interleave(context, {{"idle", trial}})["idle"];
}

}  // namespace penstock::bench
