// Video through a detector and the tracker, against the model alone.
//
// `bare_SxB_items_per_s` is ONNX Runtime alone, with S sessions and batches of B, and
// `vs_bare_runtime` the pipeline over the fastest of those. `one_frame_ms` is a lone frame's way
// from its commit to the sink's thread. `set_up_s` is a first start, and `cached_set_up_s` a second
// one in that process, from saved plans. `when_gain` is the rate with a `when` over the rate
// without, and `when_model_share` the share of frames that the model then saw. On the CPU device
// there are 8 sources, and the model is 320×320 in f32.
//
// For the manual's figures, ONNX Runtime's CUDA library was stripped of code for other GPUs and of
// the operators of language models. Its best was one session with batches of 64.

#include <algorithm>
#include <filesystem>
#include <future>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "tests/bench/benchmarks.hpp"
#include "tests/bench/detect/bare_runtime.hpp"
#include "tests/bench/detect/detector.hpp"
#include "tests/bench/detect/detector_io.hpp"
#include "tests/bench/detect/profile.hpp"
#include "tests/bench/harness/scene.hpp"
#include "tests/support/scratch_folder.hpp"

namespace penstock::bench {
namespace {

/// In the mostly still scene, one source in this many shows the moving block.
constexpr std::uint32_t kSourcesPerMover = 8;

struct Subject {
  std::string path;
  bool has_known_answers = false;
  Shape picture;
  std::string state_dir;
};

/// A model of the user's takes the size and the type that it declares.
Subject choose_model(const Context& context, const ScratchFolder& folder) {
  const bool on_gpu = context.device->is_gpu();
  Subject subject{context.model, context.model.empty()};
  if (subject.has_known_answers) {
    subject.path = folder.write("detector.onnx", make_detector(on_gpu ? 640 : 320, on_gpu));
  }
  subject.state_dir = folder.path("state");
  if (!context.model_copy.empty()) {
    std::filesystem::copy_file(subject.path, context.model_copy,
                               std::filesystem::copy_options::overwrite_existing);
  }
  const Model::Port input = Model(OnnxFile(subject.path).bytes(), 1).inputs().front();
  const auto side = [&](std::size_t axis) {
    const bool is_fixed = axis < input.dims.size() && input.dims[axis] > 0;
    return is_fixed ? static_cast<std::uint32_t>(input.dims[axis]) : 640;
  };
  subject.picture = {.kind = Kind::picture,
                     .width = side(3),
                     .height = side(2),
                     .dtype = input.number == kernels::Number::f16 ? Dtype::f16 : Dtype::f32};
  return subject;
}

/// The frame of the scene that an input is. Sources from `movers` on repeat the first.
std::size_t frame_of(std::size_t input, std::size_t movers) {
  return input / kSceneFrames < movers ? input % kSceneFrames : 0;
}

Inputs make_frames(const Context& context, std::size_t sources, std::size_t movers) {
  const Inputs scene = make_scene(context, MemoryKind::pinned, 1);
  return {context, MemoryKind::device, sources * kSceneFrames, kSceneBytes,
          [&](std::size_t input, std::span<std::byte> memory) {
            std::copy_n(scene.at(frame_of(input, movers)), kSceneBytes, memory.begin());
          }};
}

/// `preprocess`, `infer`, `detect` and `track`, behind `motion` unless every source moves.
class Detection {
 public:
  /// The frames outlive it.
  Detection(const Context& context, const Subject& subject, const Inputs& frames,
            std::size_t movers)
      : frames_(frames),
        solo_(context, spec(context, subject, movers < frames.count() / kSceneFrames, movers),
              {.state_dir = subject.state_dir}) {}

  Load& load() { return solo_.load; }
  /// Between runs: the share of the frames that the model has seen.
  double model_share() const { return fresh_ / (fresh_ + stale_); }

 private:
  LoadSpec spec(const Context& context, const Subject& subject, bool is_gated, std::size_t movers) {
    LoadSpec spec = is_gated ? motion_load(frames_) : scene_load(frames_);
    Setting::Table picture = detector_picture(subject.picture);
    if (is_gated) picture.insert(picture.end(), {{"when", "motion"}, {"at_least_every_s", 2}});
    spec.stages.insert(spec.stages.end(),
                       {{"preprocess", picture, is_gated ? "picture" : "", {"source"}},
                        {"infer", {{"model", subject.path}}},
                        {"detect"},
                        {"track"}});
    spec.options = {.lanes = context.lanes, .max_batch = context.max_batch};
    spec.also_checks = {"detect"};
    spec.is_right = [this, &subject, movers](const Record& record, std::size_t input) {
      if (record.data["width"].integer() != kSceneWidth) return false;
      if (record.stage != "detect") return true;
      const std::size_t frame = frame_of(input, movers);
      const bool is_stale = record.data["stale"].boolean();
      ++(is_stale ? stale_ : fresh_);
      // The block's first place is learnt as background, so only there may a frame be skipped.
      if (is_stale) return frame == 0;
      return !subject.has_known_answers ||
             has_known_objects(record.data["objects"], block_centre(frame));
    };
    return spec;
  }

  double fresh_ = 0;
  double stale_ = 0;
  const Inputs& frames_;
  Solo solo_;
};

/// Tries one session and as many as there are lanes, at several sizes of batch. Adds each one's
/// rate to `figures`, and returns the fastest.
std::unique_ptr<BareRuntime> best_bare_runtime(const Context& context, const Subject& subject,
                                               const Pipeline& pipeline, double seconds,
                                               Figures& figures) {
  const FittedModel model(subject.path, 1, subject.picture);
  const std::size_t lanes = pipeline.lanes();
  const std::size_t batch = context.device->is_gpu() ? 16 : 2;
  const std::vector<std::pair<std::size_t, std::size_t>> ways{
      {1, batch}, {1, 2 * batch}, {1, 4 * batch}, {lanes, batch}, {lanes, 2 * batch}};
  std::map<std::string, std::future<std::unique_ptr<BareRuntime>>> loads;
  for (const auto& [sessions, wanted] : ways) {
    const std::size_t rows = model.fixed_batch() > 0 ? model.fixed_batch() : wanted;
    auto& load = loads[concat("bare_", sessions, "x", rows, "_items_per_s")];
    if (load.valid()) continue;
    load = std::async(std::launch::async, [&context, &model, count = sessions, rows] {
      return std::make_unique<BareRuntime>(context, model, count, rows);
    });
  }
  for (const auto& [name, load] : loads) load.wait();
  std::unique_ptr<BareRuntime> best;
  double best_rate = 0;
  for (auto& [name, load] : loads) {
    std::unique_ptr<BareRuntime> bare = load.get();
    const double rate = figures[name] = bare->items_per_s(seconds);
    if (rate < best_rate) continue;
    best_rate = rate;
    best = std::move(bare);
  }
  return best;
}

}  // namespace

Figures detect(const Context& context) {
  const bool on_gpu = context.device->is_gpu();
  const std::size_t sources = on_gpu ? 32 : kSourcesPerMover;
  const double seconds = on_gpu ? 1 : 2;
  const ScratchFolder folder;
  const Subject subject = choose_model(context, folder);

  const Inputs moving = make_frames(context, sources, sources);
  const Inputs mostly_still = make_frames(context, sources, sources / kSourcesPerMover);

  Figures figures;
  std::optional<Detection> busy;
  const double before_mib = used_gpu_mib(context);
  // Nothing of the first is left in the process but its libraries, and its plans are on the disk.
  for (const char* name : {"set_up_s", "cached_set_up_s"}) {
    busy.reset();
    const std::int64_t start_ns = steady_ns();
    busy.emplace(context, subject, moving, sources);
    figures[name] = to_seconds(steady_ns() - start_ns);
  }
  figures["model_mib"] = used_gpu_mib(context) - before_mib;
  busy->load().run(seconds, on_gpu ? 200 : 5);
  figures["one_frame_ms"] = quantile(busy->load().latencies_us(), 0.5) / 1000;
  Detection still(context, subject, mostly_still, sources / kSourcesPerMover);
  const auto bare =
      best_bare_runtime(context, subject, busy->load().pipeline(), seconds / 2, figures);

  auto medians = interleave(
      context, {{"bare", [&] { return Figures{{"items_per_s", bare->items_per_s(seconds)}}; }},
                {"busy", [&] { return busy->load().run(seconds); }},
                {"still", [&] { return still.load().run(seconds / 2); }}});
  figures.merge(medians["busy"]);
  figures["bare_items_per_s"] = medians["bare"]["items_per_s"];
  figures["vs_bare_runtime"] = figures["items_per_s"] / figures["bare_items_per_s"];
  figures["when_items_per_s"] = medians["still"]["items_per_s"];
  figures["when_gain"] = figures["when_items_per_s"] / figures["items_per_s"];
  figures["when_model_share"] = still.model_share();
  figures.merge(profile(context, FittedModel(subject.path, 1, subject.picture),
                        busy->load().pipeline().max_batch(), subject.state_dir));
  return figures;
}

}  // namespace penstock::bench
