#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/stages/infer/gpu_runners.hpp"
#include "plugins/stages/infer/labels.hpp"
#include "plugins/stages/infer/model_cache.hpp"
#include "plugins/stages/infer/tensors.hpp"
#include "plugins/stages/sample_input.hpp"

namespace penstock {
namespace {

using kernels::InferEntry;
using kernels::InferFailure;

GpuProvider gpu_provider(const std::string& name) {
  if (name == "auto") return best_gpu_provider();
  return name == "cuda" ? GpuProvider::cuda : GpuProvider::tensorrt;
}

class Infer final : public DeviceStage {
 public:
  Infer(std::shared_ptr<const FittedModel> model, std::string provider, const Shape& input)
      : model_(std::move(model)), provider_(std::move(provider)), input_(input), output_(input) {
    output_.kind = Kind::tensors;
    output_.tensors = model_->tensors();
    output_.labels = parse_names(model_->model().metadata("names"));
  }

  Shape output() const override { return output_; }

  Needs needs() const override {
    return {.entry_bytes = sizeof(InferEntry),
            .output_bytes = row_bytes_of(output_.tensors),
            .result_bytes = sizeof(InferFailure),
            .capturable = false};
  }

  void check_device(bool is_gpu) const override {
    if (provider_ != "auto" && (provider_ == "cpu") == is_gpu) {
      throw std::runtime_error(concat("its provider is \"", provider_, "\", which needs ",
                                      is_gpu ? "device = \"cpu\" on this pipeline" : "a GPU"));
    }
    if (!is_gpu) return;
    const std::string& why = why_unusable(GpuProvider::cuda);
    if (!why.empty()) throw std::runtime_error(why);
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    auto local = std::make_unique<Local>();
    if (input_.kind == Kind::samples) {
      const kernels::SampleLayout layout = layout_of(context, input_);
      local->source = upload_one(context, layout);
      local->rows = model_->feed().rows_for(layout);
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
#ifdef PENSTOCK_WITH_CUDA
    if (launch.cuda_stream()) return gpu_runners_.open(*model_, gpu_provider(provider_), launch);
#endif
    return make_cpu_runner(*model_, launch.max_rows);
  }

  void enqueue(const Launch& launch) const override {
    auto* runner = static_cast<Runner*>(launch.resource);
    const Runner::Table table = table_of<InferEntry>(launch);
    if (launch.cuda_stream()) return runner->run(table);
    launch.run_on_cpu([runner, table] { runner->run(table); });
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

  std::shared_ptr<const FittedModel> model_;
  std::string provider_;
  Shape input_;
  Shape output_;
#ifdef PENSTOCK_WITH_CUDA
  mutable GpuRunners gpu_runners_;
#endif
};

std::unique_ptr<Stage> make_infer(ModelCache& models, const Setting& params, const Shape& input) {
  const std::string& provider = params["provider"].text();
  const std::string& path = params["model"].text();
  const auto threads = static_cast<int>(params["threads"].integer());
  try {
    auto model = models.open(path, threads, input);
    if (provider == "cuda" || provider == "tensorrt") {
      const std::string& why = why_unusable(gpu_provider(provider));
      if (!why.empty()) throw SettingError("provider", why);
    }
    return std::make_unique<Infer>(std::move(model), provider, input);
  } catch (const ort::Error& error) {
    throw SettingError("model", concat(path, " cannot be used: ", error.what()));
  }
}

std::vector<Param> infer_params() {
  return {
      Param::path("model", "An ONNX file with one input. It is loaded and tried at start-up.")
          .required(),
      Param::choice("provider",
                    "What ONNX Runtime runs it with. On a GPU, `auto` is `tensorrt` if that is "
                    "installed, or else `cuda`.",
                    {"auto", "cpu", "cuda", "tensorrt"})
          .preset("auto"),
      Param::integer("threads",
                     "On the CPU, threads that share one run. Lanes run side by side regardless.")
          .range(1, 256)
          .preset(1),
  };
}

std::vector<Finding> diagnose() {
  try {
    const ort::Library& library = ort::library();
    std::vector<Finding> findings{
        {"ONNX Runtime", true, concat(library.version, ", ", library.path)}};
    for (const GpuProvider provider : {GpuProvider::cuda, GpuProvider::tensorrt}) {
      const std::string& why = why_unusable(provider);
      findings.push_back({concat(name_of(provider), " provider"), why.empty(), why});
      if (!why.empty()) break;
    }
    return findings;
  } catch (const ort::Error& error) {
    return {{"ONNX Runtime", false, error.what()}};
  }
}

}  // namespace

void add_infer(Registry& registry) {
  const auto make = [models = std::make_shared<ModelCache>()](const Setting& params,
                                                              std::span<const Shape> inputs) {
    return make_infer(*models, params, inputs.front());
  };
  registry.add(StageType{.name = "infer",
                         .help = "Runs an ONNX model on pictures or samples.",
                         .params = with_gate(infer_params()),
                         .takes = {Kind::picture, Kind::samples},
                         .gives = Kind::tensors,
                         .make = make,
                         .diagnose = diagnose});
}

}  // namespace penstock
