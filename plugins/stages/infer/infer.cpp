#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/stages/gate.hpp"
#include "plugins/stages/infer/labels.hpp"
#include "plugins/stages/infer/runner_cache.hpp"
#include "plugins/stages/infer/tensors.hpp"
#include "plugins/stages/sample_input.hpp"

namespace penstock {
namespace {

class Infer final : public DeviceStage {
 public:
  Infer(std::shared_ptr<const Runner> runner, const Shape& input)
      : runner_(std::move(runner)), input_(input), output_(input) {
    output_.kind = Kind::tensors;
    output_.tensors = runner_->tensors();
    output_.labels = parse_names(runner_->model().metadata("names"));
  }

  Shape output() const override { return output_; }

  Needs needs() const override {
    return {.entry_bytes = sizeof(InferEntry),
            .output_bytes = row_bytes_of(output_.tensors),
            .result_bytes = sizeof(InferFailure),
            .capturable = false};
  }

  void check_device(bool is_gpu) const override { refuse_gpu(is_gpu); }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    auto local = std::make_unique<Local>();
    if (input_.kind == Kind::samples) {
      const kernels::SampleLayout layout = layout_of(context, input_);
      local->source = upload_one(context, layout);
      local->rows = runner_->feed().rows_for(layout);
    }
    // Later stages read this many of the item's rows.
    context.output.block.channels = local->rows;
    return local;
  }

  void prepare(Work& work) const noexcept override {
    const auto& local = static_cast<const Local&>(*work.local);
    new (work.entry) InferEntry{entry_of(work, local.source, work.output),
                                reinterpret_cast<InferFailure*>(work.result), local.rows};
  }

  std::shared_ptr<void> set_up(const Launch& launch) const override {
    return std::make_shared<Runner::Workspace>(runner_->make_workspace(launch.max_rows));
  }

  void enqueue(const Launch& launch) const override {
    launch.run_on_cpu([this, table = table_of<InferEntry>(launch), workspace = launch.resource] {
      runner_->run(table, *static_cast<Runner::Workspace*>(workspace));
    });
  }

  /// It gives no records, but keeps a failed item from the stages after it.
  void report(const Result& result, Emitter& /*emit*/) const override {
    const auto& failure = *reinterpret_cast<const InferFailure*>(result.data);
    if (failure.front() != '\0') throw std::runtime_error(failure.data());
  }

 private:
  struct Local : SourceLocal {
    const kernels::SampleLayout* source = nullptr;
    int rows = 1;
  };

  std::shared_ptr<const Runner> runner_;
  Shape input_;
  Shape output_;
};

std::unique_ptr<Stage> make_infer(RunnerCache& runners, const Setting& params, const Shape& input) {
  if (const std::string& provider = params["provider"].text();
      provider != "auto" && provider != "cpu") {
    throw SettingError("provider", concat("is \"", provider,
                                          "\", but models run on the CPU only in this release; "
                                          "remove it"));
  }
  check_gate(params);
  const std::string& path = params["model"].text();
  const auto threads = static_cast<int>(params["threads"].integer());
  try {
    return std::make_unique<Infer>(runners.open(path, threads, input), input);
  } catch (const ort::Error& error) {
    throw SettingError("model", concat(path, " cannot be used: ", error.what()));
  }
}

std::vector<Param> infer_params() {
  return {
      Param::path("model", "An ONNX file with one input. It is loaded and tried at start-up.")
          .required(),
      Param::choice("provider", "Where ONNX Runtime runs it. This release has only `cpu`.",
                    {"auto", "cpu", "cuda", "tensorrt"})
          .preset("auto"),
      Param::integer("threads", "Threads that share one run. Lanes run side by side regardless.")
          .range(1, 256)
          .preset(1),
  };
}

std::vector<Finding> diagnose() {
  try {
    const ort::Library& library = ort::library();
    return {{"ONNX Runtime", true, concat(library.version, ", ", library.path, "; CPU only")}};
  } catch (const ort::Error& error) {
    return {{"ONNX Runtime", false, error.what()}};
  }
}

}  // namespace

void add_infer(Registry& registry) {
  const auto make = [runners = std::make_shared<RunnerCache>()](const Setting& params,
                                                                std::span<const Shape> inputs) {
    return make_infer(*runners, params, inputs.front());
  };
  registry.add(StageType{.name = "infer",
                         .help = "Runs an ONNX model on pictures or samples, on the CPU device.",
                         .params = with_gate(infer_params()),
                         .takes = {Kind::picture, Kind::samples},
                         .gives = Kind::tensors,
                         .make = make,
                         .diagnose = diagnose});
}

}  // namespace penstock
