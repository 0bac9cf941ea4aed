#include "kernels/motion/motion.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/stages/fields.hpp"
#include "plugins/stages/views.hpp"

namespace penstock {
namespace {

using kernels::MotionBox;
using kernels::MotionResult;

constexpr const char* kLabel = "motion";

/// The background learns in steps of at least this share of `history_s`. Smaller ones would be
/// lost to rounding, the more so the higher the frame rate.
constexpr double kLeastLearningStep = 1.0 / 64;

/// The time constant that tells moving from still. An edge must cross a pixel or so within it.
constexpr double kFollowingNs = 0.25e9;

/// How far a moving mean goes in this many time constants.
int step_for(double time_constants) {
  return static_cast<int>(std::lround(-std::expm1(-time_constants) * kernels::kWholeStep));
}

std::vector<kernels::Polygon> masks_in_picture(const Setting& masks, const Geometry& geometry) {
  std::vector<kernels::Polygon> polygons;
  for (const Setting& mask : masks.list()) {
    kernels::Polygon& polygon = polygons.emplace_back();
    for (const Setting& corner : mask.list()) {
      const double x = corner.list()[0].real() * geometry.source_width;
      const double y = corner.list()[1].real() * geometry.source_height;
      polygon.push_back(
          {(x - geometry.offset_x) / geometry.scale_x, (y - geometry.offset_y) / geometry.scale_y});
    }
  }
  return polygons;
}

Object object_of(const MotionBox& box, const Geometry& geometry) {
  const auto in_source = [](int from, int to, double scale, double offset) {
    // Outwards to whole pixels, so that no box is empty; the slack is for the doubles' error.
    return std::pair(std::floor(from * scale + offset + 1e-6),
                     std::ceil(to * scale + offset - 1e-6));
  };
  const auto [x1, x2] = in_source(box.x1, box.x2, geometry.scale_x, geometry.offset_x);
  const auto [y1, y2] = in_source(box.y1, box.y2, geometry.scale_y, geometry.offset_y);
  const double filled = 1.0 * box.area / (box.x2 - box.x1) / (box.y2 - box.y1);
  return {.box = {x1, y1, x2, y2},
          .label = kLabel,
          .score = static_cast<float>(std::ceil(filled * 1000 - 1e-6) / 1000)};
}

/// Sorts them in place, the largest first.
std::span<const MotionBox> sorted_boxes(MotionResult& motion) {
  const auto boxes =
      std::span(motion.boxes).first(std::min(motion.found, kernels::kMaxMotionBoxes));
  std::ranges::sort(boxes, {}, [](const MotionBox& box) {
    return std::tuple(-box.area, box.y1, box.x1, box.y2, box.x2);
  });
  return boxes;
}

class Motion final : public DeviceStage {
 public:
  explicit Motion(const Shape& input) : picture_(picture_of(input)) {
    if (input.dtype != Dtype::u8) {
      throw SettingError("inputs", concat("motion takes u8 pictures, not ", describe(input),
                                          "; set dtype = \"u8\" on the preprocess stage it reads"));
    }
  }

  Shape output() const override { return {.kind = Kind::objects, .labels = {kLabel}}; }

  Needs needs() const override {
    return {.entry_bytes = sizeof(kernels::MotionEntry),
            .scratch_bytes = motion_scratch_bytes(picture_),
            .result_bytes = sizeof(MotionResult),
            .state_bytes = motion_state_bytes(picture_),
            .listed_objects = kernels::kMaxMotionBoxes};
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    const Setting& params = context.params;
    const Geometry& geometry = context.input;
    const kernels::MotionWatch watch =
        plan_watch(picture_, content_of(geometry), masks_in_picture(params["masks"], geometry));
    const double min_area = params["min_area"].real() * geometry.width * geometry.height;
    auto local = std::make_unique<Local>();
    local->geometry = geometry;
    local->history_ns = params["history_s"].real() * 1e9;
    local->entry = {.watched = context.upload<std::uint16_t>(watch.pixels),
                    .probes = context.upload<std::int32_t>(watch.probes),
                    .history_ms = static_cast<std::uint32_t>(local->history_ns / 1e6),
                    .threshold = static_cast<int>(params["threshold"].real()),
                    .min_area = static_cast<int>(std::ceil(min_area))};
    return local;
  }

  /// The background is learnt under the masks too, so it suits any parameters.
  bool take_over(SourceLocal& old, SourceLocal& fresh) const override {
    static_cast<Local&>(fresh).previous_ns = static_cast<Local&>(old).previous_ns;
    static_cast<Local&>(fresh).learnt_ns = static_cast<Local&>(old).learnt_ns;
    return true;
  }

  void prepare(Work& work) const noexcept override {
    auto& local = static_cast<Local&>(*work.local);
    const std::int64_t pts_ns = work.item->pts_ns;
    auto& entry = *new (work.entry) kernels::MotionEntry(local.entry);
    entry.picture = work.inputs[0];
    entry.state = work.state;
    entry.scratch = work.scratch;
    entry.result = reinterpret_cast<MotionResult*>(work.result);
    entry.run = work.run;
    entry.now_ms = static_cast<std::uint32_t>(pts_ns / 1'000'000);
    entry.reset = work.reset;

    if (work.reset) local.learnt_ns = local.previous_ns = pts_ns;
    entry.following = step_for(static_cast<double>(pts_ns - local.previous_ns) / kFollowingNs);
    local.previous_ns = pts_ns;
    const double unlearnt = static_cast<double>(pts_ns - local.learnt_ns) / local.history_ns;
    if (unlearnt >= kLeastLearningStep) {
      entry.learning = step_for(unlearnt);
      local.learnt_ns = pts_ns;
    }
  }

  void enqueue(const Launch& launch) const override {
    launch.run(kernels::MotionArgs{table_of<kernels::MotionEntry>(launch), picture_},
               kernels::motion_cpu, PENSTOCK_CUDA(kernels::motion_cuda));
  }

  void report(const Result& result, Emitter& emit) const override {
    const Geometry& geometry = static_cast<const Local&>(*result.local).geometry;
    MotionResult motion = *reinterpret_cast<const MotionResult*>(result.data);
    const auto boxes = sorted_boxes(motion);
    DataWriter& data = emit.record();
    data.add("width", geometry.source_width);
    data.add("height", geometry.source_height);
    data.add("fraction", static_cast<float>(1.0 * motion.area / geometry.width / geometry.height));
    data.open_list("objects");
    for (const MotionBox& box : boxes)
      write_object(object_of(box, geometry), data, BoxEdges::whole);
    data.close();
    if (motion.found > std::ssize(boxes)) data.add("omitted", motion.found - std::ssize(boxes));
  }

  bool found(const std::byte* result) const noexcept override {
    return reinterpret_cast<const MotionResult*>(result)->found > 0;
  }

  void list_objects(const std::byte* result, const SourceLocal* local,
                    std::vector<Object>& objects) const noexcept override {
    MotionResult motion = *reinterpret_cast<const MotionResult*>(result);
    const Geometry& geometry = static_cast<const Local&>(*local).geometry;
    for (const MotionBox& box : sorted_boxes(motion)) objects.push_back(object_of(box, geometry));
  }

 private:
  struct Local : SourceLocal {
    Geometry geometry;
    kernels::MotionEntry entry;  ///< With what is the same for all items.
    double history_ns = 0;
    // The dispatcher's: `pts` of the last item, and at the last step of learning.
    std::int64_t previous_ns = 0;
    std::int64_t learnt_ns = 0;
  };

  kernels::Picture picture_;
};

std::vector<Param> motion_params() {
  const Param corner = Param::list("", "", Param::real("", "").range(0, 1)).range(2, 2);
  return {
      Param::real("threshold",
                  "A pixel differs if it is more grey levels than this from the background.")
          .range(1, 254)
          .preset(15.0)
          .per_source(),
      Param::real("min_area", "The least area of an object, as a fraction of the picture.")
          .range(0, 1)
          .preset(0.002)
          .per_source(),
      Param::real("history_s",
                  "The background's time constant. What stays this long becomes part of it.")
          .range(0.1, 86400)
          .preset(5.0)
          .per_source(),
      Param::list("masks", "Areas to ignore: polygons of [x, y] in fractions of the upright frame.",
                  Param::list("", "", corner).range(3, 1024))
          .range(0, 256)
          .per_source(),
  };
}

}  // namespace

void add_motion(Registry& registry) {
  registry.add(StageType{
      .name = "motion",
      .help = "Finds boxes around what moves in front of a fixed camera.",
      .params = motion_params(),
      .takes = {Kind::picture},
      .gives = Kind::objects,
      .data = "`width`, `height`, `fraction`, `objects`; with more than 256 objects, `omitted`",
      .fields = motion_fields,
      .make = [](const Setting& /*params*/, std::span<const Shape> inputs) {
        return std::make_unique<Motion>(inputs.front());
      }});
}

}  // namespace penstock
