// Folders of short videos and of photos through the detector, against the decoders alone.
//
// The real service reads the fleet's scene in 1080p, with default settings: MP4s of 8 s at 30
// frames/s and 4 Mb/s, and baseline JPEGs at quality 85. They are hard links, so they come from the
// page cache.
//
// `decode_ratio` and `jpeg_ratio` are `frames_per_s`, from the first record to the last, over
// `bare_per_s`. Those and the other figures begin with `video.` or `jpeg.`. `first_record_s` is the
// start-up, and `steady_per_s` leaves out the first and the last tenth of the records. `cores` and
// the decoders' figures are of the first half. A GPU with no JPEG engines has a `bare_engines` of
// 0, and nvJPEG's kernels as its ceiling. On the CPU device the model shares the decoders' cores,
// so the ratios are low.

#include <array>

#include "pipeline/api/log.hpp"
#include "tests/bench/archive/batch_run.hpp"
#include "tests/bench/archive/encoding.hpp"
#include "tests/bench/bare/decoder.hpp"
#include "tests/bench/bare/jpeg.hpp"
#include "tests/bench/benchmarks.hpp"

namespace penstock::bench {
namespace {

constexpr int kVideoS = 8;
/// The JPEGs are these frames of the scene, none of which is a keyframe with its empty ground.
constexpr std::array kPhotoFrames{1, 8, 15, 22, 29, 36, 43, 50, 64, 71, 78, 85, 92, 99, 106, 113};

/// Gathers the figures and the problems of both folders.
class Results {
 public:
  /// The ceiling is measured first, while no service holds the decoders. It gives `bare_per_s`. If
  /// it fails, the service's own figures are still taken.
  void add(const Context& context, const Collection& collection, const Clip& clip,
           const Trial& ceiling, const std::string& ratio_name) {
    // The service waits for files that are new, so these age while the ceiling is measured.
    const ScratchFolder folder;
    collection.write(folder);
    Figures bare;
    try {
      bare = ceiling();
    } catch (const std::exception& error) {
      complain(collection, error.what());
    }
    Outcome outcome = run_batch(context, collection, clip, folder);
    // A run that lost frames or got them wrong has no rate to compare.
    if (!bare.empty() && outcome.problems.empty())
      figures_[ratio_name] = outcome.figures.at("frames_per_s") / bare.at("bare_per_s");
    outcome.figures.merge(bare);
    for (const auto& [name, value] : outcome.figures)
      figures_[concat(collection.name, '.', name)] = value;
    for (const std::string& problem : outcome.problems) complain(collection, problem);
  }

  Figures take() const {
    if (!problems_.empty()) throw FailureWithFigures(problems_, figures_);
    return figures_;
  }

 private:
  void complain(const Collection& collection, const std::string& problem) {
    problems_ += concat(problems_.empty() ? "" : "; ", collection.name, ": ", problem);
  }

  Figures figures_;
  std::string problems_;
};

void add_videos(const Context& context, const Clip& clip, std::size_t files, Results& results) {
  const int frames = kVideoS * clip.fps;
  const Collection videos{.name = "video",
                          .ending = ".mp4",
                          .files = files,
                          .frames_per_file = static_cast<std::size_t>(frames),
                          .originals = {{mp4_of(clip, kFullHd, frames)}}};
  const Trial ceiling = [&] { return Figures{{"bare_per_s", bare_frames_per_s(context, clip)}}; };
  results.add(context, videos, clip, ceiling, "decode_ratio");
}

void add_jpegs(const Context& context, const Clip& clip, std::size_t files, Results& results) {
  Collection photos{.name = "jpeg", .ending = ".jpg", .files = files};
  Jpegs jpegs{kFullHd.width, kFullHd.height};
  for (const int frame : kPhotoFrames) {
    jpegs.files.push_back(jpeg_of(kFullHd, frame));
    photos.originals.push_back({jpegs.files.back(), frame});
  }
  const Trial ceiling = [&] { return bare_jpeg_figures(context, jpegs); };
  results.add(context, photos, clip, ceiling, "jpeg_ratio");
}

}  // namespace

Figures archive(const Context& given) {
  const ScratchFolder folder;
  Context context = given;
  if (context.state_dir.empty()) context.state_dir = folder.path("state");
  const bool on_gpu = context.device->is_gpu();
  const std::size_t videos = context.archive.videos.value_or(on_gpu ? 1000 : 2);
  const std::size_t jpegs = context.archive.jpegs.value_or(on_gpu ? 40'000 : 200);
  // To check the JPEGs it is enough to know how the scene is timed.
  const Clip clip =
      videos > 0 ? traffic_clip(kFullHd, context.clips)
                 : Clip{.fps = kFullHd.fps, .group_frames = kKeyframeIntervalS * kFullHd.fps};
  Results results;
  if (videos > 0) add_videos(context, clip, videos, results);
  if (jpegs > 0) add_jpegs(context, clip, jpegs, results);
  return results.take();
}

}  // namespace penstock::bench
