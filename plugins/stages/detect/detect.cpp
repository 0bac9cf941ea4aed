#include "kernels/detect/detect.hpp"

#include <algorithm>
#include <charconv>

#include "kernels/detect/details.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/models/tensors.hpp"
#include "plugins/stages/detect/formats.hpp"
#include "plugins/stages/detect/outlines.hpp"
#include "plugins/stages/fields.hpp"
#include "plugins/stages/views.hpp"

namespace penstock {
namespace {

using kernels::DetectResult;

kernels::DetectSource source_of(const Geometry& geometry) {
  const auto x = [&](double at) {
    return static_cast<float>(at * geometry.scale_x + geometry.offset_x);
  };
  const auto y = [&](double at) {
    return static_cast<float>(at * geometry.scale_y + geometry.offset_y);
  };
  return {.scale_x = static_cast<float>(geometry.scale_x),
          .scale_y = static_cast<float>(geometry.scale_y),
          .offset_x = x(0),
          .offset_y = y(0),
          .shown = {x(geometry.left), y(geometry.top), x(geometry.left + geometry.width),
                    y(geometry.top + geometry.height)}};
}

class Detect final : public DeviceStage {
 public:
  Detect(const Setting& params, const Shape& input) : decoding_(plan_decoding(params, input)) {
    flags_of(params["classes"]);
  }

  /// Where the model gives a class as a number, it may give one that has no name.
  Shape output() const override {
    const kernels::Head& head = decoding_.head;
    return {.kind = Kind::objects,
            .labels = head.label.count > 0 && !decoding_.is_named ? Labels() : decoding_.labels,
            .parts = {.keypoints = head.keypoints.count > 0,
                      .polygon = head.angle.count > 0 || head.mask_weights.count > 0}};
  }

  Needs needs() const override {
    return {.entry_bytes = sizeof(kernels::DetectEntry),
            .scratch_bytes = decoding_.head.candidates * sizeof(kernels::Detection),
            .result_bytes = sizeof(DetectResult) + kernels::Details(decoding_.head).bytes(),
            .listed_objects = kernels::kMaxDetections};
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    auto local = std::make_unique<Local>();
    local->geometry = context.input;
    kernels::DetectSource& source = local->source = source_of(context.input);
    source.min_score = static_cast<float>(context.params["min_score"].real());
    const Setting& iou = context.params["iou"];
    source.iou = iou.is_set() ? static_cast<float>(iou.real()) : decoding_.iou;
    if (const auto flags = flags_of(context.params["classes"]); !flags.empty()) {
      source.wanted = context.upload<std::uint8_t>(flags);
      source.flags = static_cast<int>(flags.size());
    }
    return local;
  }

  void prepare(Work& work) const noexcept override {
    new (work.entry)
        kernels::DetectEntry{.row = reinterpret_cast<const float*>(work.inputs[0]),
                             .scratch = reinterpret_cast<kernels::Detection*>(work.scratch),
                             .result = reinterpret_cast<DetectResult*>(work.result),
                             .source = static_cast<const Local&>(*work.local).source};
  }

  void enqueue(const Launch& launch) const override {
    launch.run(kernels::DetectArgs{table_of<kernels::DetectEntry>(launch), decoding_.head},
               kernels::detect_cpu, PENSTOCK_CUDA(kernels::detect_cuda));
  }

  void report(const Result& result, Emitter& emit) const override {
    const auto& local = static_cast<const Local&>(*result.local);
    const auto& found = *reinterpret_cast<const DetectResult*>(result.data);
    DataWriter& data = emit.record();
    data.add("width", local.geometry.source_width);
    data.add("height", local.geometry.source_height);
    data.open_list("objects");
    for (int index = 0; index < found.count; ++index) {
      const kernels::Detection& each = found.objects[index];
      Object object = object_of(each);
      std::string number;
      if (object.label.empty() && each.label >= std::ssize(decoding_.labels))
        object.label = number = std::to_string(each.label);
      open_object(object, data);
      write_outline(decoding_.head, local.source, found, index, data);
      data.close();
    }
    data.close();
    if (found.omitted > 0) data.add("omitted", found.omitted);
  }

  bool found(const std::byte* result) const noexcept override {
    return reinterpret_cast<const DetectResult*>(result)->count > 0;
  }

  void list_objects(const std::byte* result, const SourceLocal* /*local*/,
                    std::vector<Object>& objects) const noexcept override {
    const auto& found = *reinterpret_cast<const DetectResult*>(result);
    for (const auto& each : std::span(found.objects).first(found.count))
      objects.push_back(object_of(each));
  }

 private:
  struct Local : SourceLocal {
    Geometry geometry;
    kernels::DetectSource source;
  };

  /// Its label is empty if its class has no name, and a number past those of `numbers_`.
  Object object_of(const kernels::Detection& detection) const {
    const auto& [box, score, label, candidate] = detection;
    const Labels& names = label < std::ssize(decoding_.labels) ? decoding_.labels : numbers_;
    return {.box = {box.x1, box.y1, box.x2, box.y2},
            .label = label < std::ssize(names) ? std::string_view(names[label]) : "",
            .score = score};
  }

  /// By label, whether `classes` has it. Empty if it has none, which stands for all.
  std::vector<std::uint8_t> flags_of(const Setting& classes) const {
    const Labels& labels = decoding_.labels;
    std::vector<std::uint8_t> flags;
    const auto raise = [&](std::size_t label) {
      flags.resize(std::max(flags.size(), label + 1));
      flags[label] = 1;
    };
    for (const Setting& wanted : classes.list()) {
      const std::string& name = wanted.text();
      bool is_known = false;
      for (std::size_t label = 0; label < labels.size(); ++label) {
        if (labels[label] != name) continue;
        raise(label);
        is_known = true;
      }
      if (is_known) continue;
      // Where the model gives a class as a number, one with no name goes by that.
      std::uint16_t number = 0;
      std::from_chars(name.data(), name.data() + name.size(), number);
      if (decoding_.head.label.count > 0 && number >= labels.size() &&
          std::to_string(number) == name) {
        raise(number);
        continue;
      }
      throw SettingError(
          "classes", concat("no class is named \"", name, '"',
                            decoding_.is_named ? suggest(name, labels)
                                               : "; the model has no names, so set \"labels\""));
    }
    return flags;
  }

  HeadReading decoding_;
  /// Made beforehand, since the dispatcher must not allocate.
  Labels numbers_ = numbered_labels(decoding_.head.label.count > 0 ? 4096 : 0);
};

std::vector<Param> detect_params() {
  return {
      format_param(),
      labels_param(),
      Param::list("classes", "The labels to report. By default, all.", Param::text("", ""))
          .or_single()
          .per_source(),
      Param::real("min_score", "The least score of an object.")
          .range(0, 1)
          .preset(0.25)
          .per_source(),
      Param::real("iou",
                  "Of two boxes of one class whose intersection over union is above this, only the "
                  "better is kept. 1 keeps all. By default 0.45, or 1 if the model's family gives "
                  "each object once.")
          .range(0, 1)
          .per_source(),
      activation_param("What makes scores of the model's numbers. By default, the format's."),
  };
}

}  // namespace

void add_detect(Registry& registry) {
  registry.add(
      StageType{.name = "detect",
                .help = "Turns a detector's outputs into labelled boxes in the source's pixels.",
                .params = detect_params(),
                .takes = {Kind::tensors},
                .gives = Kind::objects,
                .data = "`width`, `height`, `objects`; with more than 300 objects, `omitted`",
                .fields = detect_fields,
                .make = [](const Setting& params, std::span<const Shape> inputs) {
                  return std::make_unique<Detect>(params, inputs.front());
                }});
}

}  // namespace penstock
