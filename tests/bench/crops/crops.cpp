// A classifier on each of a detector's objects, against what the two models allow apart.
//
// 32 sources of 1080p on the GPU give 20 objects a frame to a ResNet-18 of 128×128 in f16. With D
// as `detector_frames_per_s` and C as `classifier_items_per_s`, each measured alone, `vs_parts` is
// `frames_per_s` over 1 / (1/D + 20/C). On the CPU device both models are in f32, and the detector
// is 320×320.

#include <algorithm>
#include <numeric>

#include "pipeline/plan/limits.hpp"
#include "tests/bench/benchmarks.hpp"
#include "tests/bench/crops/classifier.hpp"
#include "tests/bench/crops/ramps.hpp"
#include "tests/bench/detect/detector.hpp"
#include "tests/bench/detect/detector_io.hpp"
#include "tests/support/scratch_folder.hpp"

namespace penstock::bench {
namespace {

constexpr double kObjects = 1 + kFixedObjects;
constexpr std::uint32_t kSmallPixels = kClassifierSide * kClassifierSide;

/// The files last as long as it does.
struct Models {
  explicit Models(bool on_gpu)
      : side(on_gpu ? 640 : 320),
        dtype(on_gpu ? Dtype::f16 : Dtype::f32),
        detector(folder.write("detector.onnx", make_detector(static_cast<int>(side), on_gpu))),
        classifier(folder.write("classifier.onnx", make_classifier(on_gpu))) {}

  ScratchFolder folder;
  std::uint32_t side;  ///< Of the detector's picture.
  Dtype dtype;
  std::string detector;
  std::string classifier;
};

/// `cutter` is the type of the stage that makes the classifier's picture.
void add_classifier(const Models& models, const std::string& cutter, LoadSpec& spec) {
  const Setting::Table picture{{"width", kClassifierSide},
                               {"height", kClassifierSide},
                               {"dtype", models.dtype == Dtype::f16 ? "f16" : "f32"},
                               {"scale", 1.0 / 255}};
  spec.stages.insert(spec.stages.end(), {{cutter, picture},
                                         {"infer", {{"model", models.classifier}}, "classifier"},
                                         {"classify", {{"top", 1}, {"activation", "none"}}}});
}

bool has_all_objects(const Record& record, std::size_t input) {
  return has_known_objects(record.data["objects"], block_centre(input));
}

LoadSpec detector_load(const Models& models, const Inputs& frames) {
  LoadSpec spec = scene_load(frames);
  spec.stages = {
      {"preprocess",
       detector_picture({.width = models.side, .height = models.side, .dtype = models.dtype})},
      {"infer", {{"model", models.detector}}},
      {"detect"}};
  spec.is_right = has_all_objects;
  return spec;
}

LoadSpec whole_load(const Models& models, const Inputs& frames) {
  LoadSpec spec = detector_load(models, frames);
  add_classifier(models, "crop", spec);
  spec.is_right = [](const Record& record, std::size_t input) {
    const Value objects = record.data["objects"];
    return has_all_objects(record, input) &&
           std::all_of(objects.begin(), objects.end(), [input](Value object) {
             const auto edge = [box = object["box"]](std::size_t k) { return box.at(k).number(); };
             return is_answer_for(object["attributes"]["classify"],
                                  mean_of_ramps(input, {edge(0), edge(1), edge(2), edge(3)}));
           });
  };
  return spec;
}

/// The part of its whole frame that a small frame shows.
Area window_of(std::size_t input) {
  const auto x = static_cast<double>(input * 202 % (kSceneWidth - kClassifierSide));
  const auto y = static_cast<double>(input * 146 % (kSceneHeight - kClassifierSide));
  return {x, y, x + kClassifierSide, y + kClassifierSide};
}

LoadSpec classifier_load(const Models& models, const Inputs& windows, std::uint32_t sources,
                         std::uint32_t batch) {
  LoadSpec spec{
      .inputs = &windows,
      .sources = sources,
      .format =
          FrameFormat{
              .width = kClassifierSide, .height = kClassifierSide, .matrix = ColorMatrix::bt709},
      .planes = {.offset = {0, kSmallPixels}, .pitch = {kClassifierSide, kClassifierSide}},
      .options = {.max_batch = batch}};
  add_classifier(models, "preprocess", spec);
  spec.is_right = [](const Record& record, std::size_t input) {
    return is_answer_for(record.data["classes"].at(0), mean_of_ramps(input, window_of(input)));
  };
  return spec;
}

/// The most crops that the pipeline gives its classifier at once.
std::uint32_t rows_of_a_pass(const Pipeline& pipeline) {
  const PipelineOptions options{.lanes = pipeline.lanes(), .max_batch = pipeline.max_batch()};
  return Limits(options, pipeline.graph(), pipeline.device().is_gpu(), SIZE_MAX).max_object_rows;
}

/// A job on the CPU may outlast any short window. So there the rate is of all the items of a run,
/// from its start until it has drained.
Figures measure(Load& load) {
  if (load.pipeline().device().is_gpu()) return load.run(1);
  const HistogramStats before = load.pipeline().stats().batch_size;
  const std::int64_t start_ns = steady_ns();
  load.run(1);
  const double elapsed_s = to_seconds(steady_ns() - start_ns);
  const HistogramStats after = load.pipeline().stats().batch_size;
  const double items = after.sum - before.sum;
  const double jobs = std::accumulate(after.counts.begin(), after.counts.end(), 0.0) -
                      std::accumulate(before.counts.begin(), before.counts.end(), 0.0);
  return {{"items_per_s", items / elapsed_s}, {"batch", items / jobs}};
}

}  // namespace

Figures crops(const Context& context) {
  const bool on_gpu = context.device->is_gpu();
  // Their frames fill every lane at least twice.
  const std::uint32_t sources =
      on_gpu ? 32 : std::clamp(std::thread::hardware_concurrency() / 2, 2U, 8U);
  const Models models(on_gpu);
  const RuntimeOptions options{.state_dir = context.state_dir.empty() ? models.folder.path("state")
                                                                      : context.state_dir};

  const Inputs frames(context, MemoryKind::device, sources * kSceneFrames, kSceneBytes,
                      [](std::size_t input, std::span<std::byte> memory) {
                        paint_ramps(input, kWholeFrame, memory);
                      });
  Solo whole(context, whole_load(models, frames), options);
  Solo detector(context, detector_load(models, frames), options);

  // These fill every lane four times, so that the classifier's batches are whole.
  const std::uint32_t batch = rows_of_a_pass(whole.load.pipeline());
  const std::size_t slots = std::size_t{4} * whole.load.pipeline().lanes() * batch / sources;
  const Inputs windows(context, MemoryKind::device, sources * slots, kSmallPixels * 3 / 2,
                       [](std::size_t input, std::span<std::byte> memory) {
                         paint_ramps(input, window_of(input), memory);
                       });
  Solo classifier(context, classifier_load(models, windows, sources, batch), options);

  auto medians = interleave(context, {{"whole", [&] { return measure(whole.load); }},
                                      {"detector", [&] { return measure(detector.load); }},
                                      {"classifier", [&] { return measure(classifier.load); }}});
  Figures figures = medians["whole"];
  const double frames_per_s = figures.extract("items_per_s").mapped();
  const double detector_per_s = medians["detector"]["items_per_s"];
  const double classifier_per_s = medians["classifier"]["items_per_s"];
  const double allowed_per_s = 1 / (1 / detector_per_s + kObjects / classifier_per_s);
  figures.insert({{"frames_per_s", frames_per_s},
                  {"crops_per_s", kObjects * frames_per_s},
                  {"detector_frames_per_s", detector_per_s},
                  {"detector_batch", medians["detector"]["batch"]},
                  {"classifier_items_per_s", classifier_per_s},
                  {"classifier_batch", medians["classifier"]["batch"]},
                  {"allowed_frames_per_s", allowed_per_s},
                  {"vs_parts", frames_per_s / allowed_per_s}});
  return figures;
}

}  // namespace penstock::bench
