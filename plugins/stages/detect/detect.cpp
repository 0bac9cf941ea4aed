#include "kernels/detect/detect.hpp"

#include <algorithm>
#include <charconv>

#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/stages/detect/formats.hpp"
#include "plugins/stages/infer/tensors.hpp"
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

  Shape output() const override { return {.kind = Kind::objects}; }

  Needs needs() const override {
    return {.entry_bytes = sizeof(kernels::DetectEntry),
            .scratch_bytes = decoding_.head.candidates * sizeof(kernels::Detection),
            .result_bytes = sizeof(DetectResult)};
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    auto local = std::make_unique<Local>();
    local->geometry = context.input;
    kernels::DetectSource& source = local->source = source_of(context.input);
    source.min_score = static_cast<float>(context.params["min_score"].real());
    source.iou = static_cast<float>(context.params["iou"].real());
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
    const Geometry& geometry = static_cast<const Local&>(*result.local).geometry;
    const auto& found = *reinterpret_cast<const DetectResult*>(result.data);
    const Labels& labels = decoding_.labels;
    DataWriter& data = emit.record();
    data.add("width", geometry.source_width);
    data.add("height", geometry.source_height);
    data.open_list("objects");
    for (const auto& [box, score, label] : std::span(found.objects).first(found.count)) {
      data.open_table();
      data.open_list("box");
      for (const float edge : {box.x1, box.y1, box.x2, box.y2}) data.push(edge);
      data.close();
      if (label < std::ssize(labels)) {
        data.add("label", labels[label]);
      } else {
        data.add("label", std::to_string(label));
      }
      data.add("score", score);
      data.close();
    }
    data.close();
    if (found.omitted > 0) data.add("omitted", found.omitted);
  }

  bool found(const std::byte* result) const noexcept override {
    return reinterpret_cast<const DetectResult*>(result)->count > 0;
  }

 private:
  struct Local : SourceLocal {
    Geometry geometry;
    kernels::DetectSource source;
  };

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
                  "better is kept. 1 keeps all.")
          .range(0, 1)
          .preset(0.45)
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
                .make = [](const Setting& params, std::span<const Shape> inputs) {
                  return std::make_unique<Detect>(params, inputs.front());
                }});
}

}  // namespace penstock
