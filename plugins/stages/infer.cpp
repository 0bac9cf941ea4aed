#include <cmath>
#include <cstdlib>
#include <iomanip>

#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/models/families/export.hpp"
#include "plugins/models/families/family.hpp"
#include "plugins/models/labels.hpp"
#include "plugins/models/model_cache.hpp"
#include "plugins/models/provider.hpp"
#include "plugins/models/tensors.hpp"
#include "plugins/stages/sample_input.hpp"

namespace penstock {
namespace {

using kernels::InferEntry;
using kernels::InferFailure;

constexpr std::size_t kUsualOwnBytesPerInput = 8;
/// A rate that was worked out from a file's times is seldom exact.
constexpr double kRateSlack = 1e-3;
/// The share of a resampled block that may be missing, since its length is rounded.
constexpr double kBlockSlack = 0.01;

/// 0 if the model does not say. Exporters have no one name for it.
double stated_rate_hz(const OnnxFile& file) {
  for (const char* key :
       {"sample_rate", "sampling_rate", "samplerate", "sample_rate_hz", "rate_hz", "sr"}) {
    if (const double hz = std::strtod(file.metadata(key).c_str(), nullptr); hz > 0) return hz;
  }
  return 0;
}

class Infer final : public DeviceStage {
 public:
  Infer(std::shared_ptr<const FittedModel> model, ProviderWishes wishes,
        const std::optional<Export>& known)
      : model_(std::move(model)),
        wishes_(std::move(wishes)),
        input_(model_->feed().given()),
        output_(input_) {
    output_.kind = Kind::tensors;
    output_.tensors = model_->tensors();
    output_.labels = known ? known->names : parse_names(model_->file().metadata("names"));
    // Most models are trained so, and averaged pictures move their boxes and scores.
    output_.wants_linear = !known || !known->diet.by_area;
    if (known) output_.meaning = *known;
  }

  Shape output() const override { return output_; }

  Needs needs() const override {
    Needs needs{.entry_bytes = sizeof(InferEntry), .output_bytes = row_bytes_of(output_.tensors)};
    if (provider_) {
      provider_->add_needs(needs);
    } else {
      // Until it opens. A model's own tensors take several times as much as its input.
      needs.own_bytes = kUsualOwnBytesPerInput * model_->feed().row_bytes();
    }
    if (!needs.capturable) needs.result_bytes = sizeof(InferFailure);
    return needs;
  }

  void check_device(bool is_gpu) const override {
    if (wishes_.name != "auto" && (wishes_.name == "cpu") == is_gpu) {
      throw std::runtime_error(concat("its provider is \"", wishes_.name, "\", which needs ",
                                      is_gpu ? "device = \"cpu\" on this pipeline" : "a GPU"));
    }
    const std::string why = is_gpu ? why_not_on_gpu(*model_, wishes_) : "";
    if (!why.empty()) throw std::runtime_error(why);
  }

  void open(OpenContext& context) override {
    open_provider(provider_, model_, wishes_, context);
    can_fail_ = !needs().capturable;
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    auto local = std::make_unique<Local>();
    if (input_.kind == Kind::samples) {
      check_samples(context.input);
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
    new (work.entry)
        InferEntry{entry_of(work, local.source, work.output),
                   can_fail_ ? reinterpret_cast<InferFailure*>(work.result) : nullptr, local.rows};
  }

  std::shared_ptr<void> set_up(const Launch& launch) const override {
    return provider_->set_up(launch);
  }

  void enqueue(const Launch& launch) const override { provider_->enqueue(launch); }

  void enqueue_captured_part(const Launch& launch) const override {
    provider_->enqueue_captured_part(launch);
  }

  /// It gives no records, but keeps a failed item from the stages after it.
  void report(const Result& result, Emitter& /*emit*/) const override {
    if (!can_fail_) return;
    const auto& failure = *reinterpret_cast<const InferFailure*>(result.data);
    if (failure.front() != '\0') throw std::runtime_error(failure.data());
  }

 private:
  struct Local : SourceLocal {
    const kernels::SampleLayout* source = nullptr;
    int rows = 1;
  };

  /// At another rate, or with blocks that are filled up with zeros, a model is wrong and gives no
  /// error.
  void check_samples(const Geometry& given) const {
    const double rate_hz = given.block.rate_hz;
    const double wanted_hz = stated_rate_hz(model_->file());
    if (wanted_hz > 0 && std::abs(rate_hz / wanted_hz - 1) > kRateSlack) {
      throw std::invalid_argument(
          concat(std::setprecision(10), "the model is for samples at ", wanted_hz, " Hz, but gets ",
                 rate_hz, " Hz; put a filter with rate_hz = ", wanted_hz,
                 " and block = ", input_.block, " before it, and on the pipeline set block = ",
                 std::floor(input_.block * rate_hz / wanted_hz)));
    }
    if (given.whole_block > 0 &&
        std::ceil(given.whole_block - 1e-6) < (1 - kBlockSlack) * input_.block) {
      throw std::invalid_argument(concat(
          std::setprecision(10), "the model takes blocks of ", input_.block,
          " samples, but at this source's rate they have ", given.whole_block,
          "; set the block of the filter that resamples, and the pipeline's, to the same time"));
    }
  }

  std::shared_ptr<const FittedModel> model_;
  ProviderWishes wishes_;
  Shape input_;
  Shape output_;
  std::unique_ptr<Provider> provider_;
  bool can_fail_ = false;
};

[[noreturn]] void refuse_model(const std::string& path, const ModelError& error) {
  throw SettingError("model", concat(path, " cannot be used: ", error.what()));
}

/// Wrong pictures give poor scores and no error, so they are refused wherever the right ones are
/// known.
void check_diet(const Export& known, const Shape& input) {
  const char* key = known.maker.empty() ? "family" : "model";
  if (input.kind != Kind::picture) throw SettingError(key, "is for pictures, but gets samples");
  const std::string changes = known.diet.changes_for(input);
  if (changes.empty()) return;
  throw SettingError(
      key,
      concat(known.maker.empty() ? concat('"', known.family->name, '"')
                                 : concat("is ", known.maker, "'s, and"),
             " was trained on other pictures; on its ", input.is_per_object ? "crop" : "preprocess",
             " stage, set ", changes,
             input.is_per_object ? "" : "; or remove that stage, and let infer read the source"));
}

Setting preprocess_for(const Setting& params) {
  const std::string& path = params["model"].text();
  check_is_file(path);
  try {
    const OnnxFile file(path);
    if (!layout_of(file.input().dims, Layout::nchw)) return {};
    const std::optional<Export> known = identify(file, text_or_empty(params["family"]));
    if (known) return known->diet.stage_for(file.input());
  } catch (const ModelError& error) {
    refuse_model(path, error);
  }
  std::string families;
  for (const Param family = family_param(); const std::string& name : family.choices)
    families += concat(' ', name, ',');
  throw SettingError("model", concat(path, " does not say what it is fed; set \"family\" to one of",
                                     families, " or put a preprocess stage before it"));
}

std::unique_ptr<Stage> make_infer(ModelCache& models, const Setting& params, const Shape& input) {
  const ProviderWishes wishes{params["provider"].text(), params["precision"].text() == "f16"};
  const std::string& path = params["model"].text();
  const auto threads = static_cast<int>(params["threads"].integer());
  if (wishes.in_halves && wishes.name == "cuda") {
    throw SettingError("precision", R"(is "f16", which the provider "cuda" cannot do; use "auto")");
  }
  try {
    auto model = models.open(path, threads, input);
    const std::string why = why_unusable(wishes.name);
    if (!why.empty()) throw SettingError("provider", why);
    const std::optional<Export> known = identify(model->file(), text_or_empty(params["family"]));
    if (known) check_diet(*known, input);
    return std::make_unique<Infer>(std::move(model), wishes, known);
  } catch (const ModelError& error) {
    refuse_model(path, error);
  }
}

std::vector<Param> infer_params() {
  return {
      Param::path("model", "An ONNX file. It is loaded and tried at start-up.")
          .required()
          .with_companions(data_files_of),
      family_param(),
      Param::choice("provider",
                    "What runs it. On a GPU, `auto` is `cudnn` if that gives the right results, or "
                    "else `cuda`.",
                    {"auto", "cpu", "cudnn", "cuda", "tensorrt"})
          .preset("auto"),
      Param::choice(
          "precision",
          "With `f16`, a GPU runs an f32 model in half floats, if that gives the right results.",
          {"model", "f16"})
          .preset("model"),
      Param::integer("threads",
                     "On the CPU, threads that share one run. Lanes run side by side regardless.")
          .range(1, 256)
          .preset(1),
  };
}

}  // namespace

void add_infer(Registry& registry) {
  const auto make = [models = std::make_shared<ModelCache>()](const Setting& params,
                                                              std::span<const Shape> inputs) {
    return make_infer(*models, params, inputs.front());
  };
  registry.add(StageType{.name = "infer",
                         .help = "Runs an ONNX model on pictures or samples. If its family is "
                                 "known, it may read a video source itself.",
                         .params = with_gate(infer_params()),
                         .takes = {Kind::picture, Kind::samples},
                         .gives = Kind::tensors,
                         .binds_unopened = true,
                         .make = make,
                         .diagnose = diagnose_providers,
                         .implies = preprocess_for});
}

}  // namespace penstock
