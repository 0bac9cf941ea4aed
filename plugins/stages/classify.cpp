#include "kernels/detect/classify.hpp"

#include <algorithm>

#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/stages/infer/labels.hpp"
#include "plugins/stages/infer/tensors.hpp"
#include "plugins/stages/sample_input.hpp"

namespace penstock {
namespace {

using kernels::Ranked;

bool is_list(const Tensor& tensor) {
  return std::ranges::count_if(tensor.dims, [](std::uint32_t size) { return size > 1; }) <= 1;
}

/// The first output that is a list with a number for each label, or else the first list.
const Tensor& scores_of(const Shape& input, const Labels& labels) {
  auto found = std::ranges::find_if(input.tensors, [&](const Tensor& tensor) {
    return is_list(tensor) && elements_of(tensor) == labels.size();
  });
  if (found == input.tensors.end()) found = std::ranges::find_if(input.tensors, is_list);
  if (found != input.tensors.end()) return *found;
  throw SettingError("inputs",
                     "classify reads [B, classes], but the model gives " + describe(input));
}

class Classify final : public DeviceStage {
 public:
  Classify(const Setting& params, const Shape& input) : labels_(given_labels(params)) {
    const bool are_given = !labels_.empty();
    if (!are_given) labels_ = input.labels;
    const Tensor& scores = scores_of(input, labels_);
    const std::size_t classes = elements_of(scores);
    if (labels_.empty()) labels_ = numbered_labels(classes);
    if (labels_.size() != classes) {
      throw SettingError(
          "labels", concat(are_given ? "has " : "is not set, and the model has ", labels_.size(),
                           " names, but the model gives ", describe(input)));
    }
    offset_bytes_ = scores.offset_bytes;
    args_ = {.row_floats = row_bytes_of(input.tensors) / sizeof(float),
             .classes = static_cast<int>(classes),
             .top = static_cast<int>(std::min(params["top"].integer(), std::ssize(labels_))),
             .activation = activation_of(params)};
  }

  Shape output() const override { return {.kind = Kind::values}; }

  Needs needs() const override {
    return {.entry_bytes = sizeof(kernels::ClassifyEntry),
            .result_bytes = args_.top * sizeof(Ranked)};
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    return std::make_unique<Local>(context);
  }

  void prepare(Work& work) const noexcept override {
    new (work.entry) kernels::ClassifyEntry{
        .scores = reinterpret_cast<const float*>(work.inputs[0] + offset_bytes_),
        .result = reinterpret_cast<Ranked*>(work.result),
        .rows = static_cast<int>(static_cast<const Local&>(*work.local).channels.size())};
  }

  void enqueue(const Launch& launch) const override {
    kernels::ClassifyArgs args = args_;
    args.table = table_of<kernels::ClassifyEntry>(launch);
    launch.run(args, kernels::classify_cpu, PENSTOCK_CUDA(kernels::classify_cuda));
  }

  void report(const Result& result, Emitter& emit) const override {
    const Channels& channels = static_cast<const Local&>(*result.local).channels;
    DataWriter& data = emit.record();
    const auto write_classes = [&](std::size_t row) {
      const auto* first = reinterpret_cast<const Ranked*>(result.data) + row * args_.top;
      data.open_list("classes");
      for (const auto [index, score] : std::span(first, args_.top)) {
        if (index < 0) break;
        data.open_table();
        data.add("label", labels_[index]);
        data.add("score", score);
        data.close();
      }
      data.close();
    };
    if (channels.size() == 1) return write_classes(0);
    channels.write(data, write_classes);
  }

 private:
  struct Local : SourceLocal {
    explicit Local(const BindContext& context) : channels(context) {}

    Channels channels;  ///< One, unless the model ran on each channel of samples.
  };

  Labels labels_;
  std::size_t offset_bytes_ = 0;
  kernels::ClassifyArgs args_;
};

std::vector<Param> classify_params() {
  return {
      labels_param(),
      Param::integer("top", "How many classes to report, best first.").range(1, 1000).preset(5),
      activation_param("What makes scores of the model's numbers. By default a softmax, unless "
                       "they are probabilities that add up to 1, or there is only one."),
  };
}

}  // namespace

void add_classify(Registry& registry) {
  registry.add(StageType{
      .name = "classify",
      .help = "Reports a classifier's best classes.",
      .params = classify_params(),
      .takes = {Kind::tensors},
      .gives = Kind::values,
      .data = "`classes`: `label`, `score`; if the model ran on each of several channels, "
              "`channels`: `classes`",
      .make = [](const Setting& params, std::span<const Shape> inputs) {
        return std::make_unique<Classify>(params, inputs.front());
      }});
}

}  // namespace penstock
