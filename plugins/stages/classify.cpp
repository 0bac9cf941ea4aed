#include "kernels/detect/classify.hpp"

#include <algorithm>
#include <cmath>

#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/models/labels.hpp"
#include "plugins/models/tensors.hpp"
#include "plugins/stages/fields.hpp"
#include "plugins/stages/sample_input.hpp"

namespace penstock {
namespace {

using kernels::Ranked;

/// The most labels that `multi_label` gives one thing.
constexpr std::int64_t kMaxLabels = 100;

kernels::Activation activation_for(const Setting& params, const Tensor& scores) {
  using enum kernels::Activation;
  const kernels::Activation given = activation_of(params);
  const bool is_multi_label = params["multi_label"].boolean();
  if (is_multi_label && given == softmax) {
    throw SettingError("activation",
                       "is softmax, which makes labels exclude each other, and multi_label is set");
  }
  if (given != automatic) return given;
  return scores.is_activated ? none : is_multi_label ? sigmoid : automatic;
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
  Classify(const Setting& params, const Shape& input)
      : labels_(given_labels(params)),
        is_per_object_(input.is_per_object),
        is_multi_label_(params["multi_label"].boolean()) {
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
    const std::int64_t top = is_multi_label_  ? kMaxLabels
                             : is_per_object_ ? 1
                                              : params["top"].integer();
    args_ = {.row_floats = row_bytes_of(input.tensors) / sizeof(float),
             .classes = static_cast<int>(classes),
             .top = static_cast<int>(std::min(top, std::ssize(labels_))),
             .activation = activation_for(params, scores)};
  }

  Shape output() const override { return {.kind = is_per_object_ ? Kind::objects : Kind::values}; }

  Needs needs() const override {
    return {.entry_bytes = sizeof(kernels::ClassifyEntry),
            .result_bytes = args_.top * sizeof(Ranked)};
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    return std::make_unique<Local>(context, is_multi_label_);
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
    const auto write_row = [&](std::size_t row) {
      write_list(classes_of(result, row), "classes", data);
    };
    if (channels.size() == 1) return write_row(0);
    channels.write(data, write_row);
  }

  void report_object(const Result& result, std::string_view key, DataWriter& data) const override {
    const std::span<const Ranked> classes = classes_of(result, 0);
    if (is_multi_label_) return write_list(classes, key, data);
    if (!classes.empty()) write_class(classes.front(), key, data);
  }

 private:
  struct Local : SourceLocal {
    Local(const BindContext& context, bool is_multi_label) : channels(context) {
      if (const Setting& given = context.params["min_score"]; given.is_set()) {
        min_score = static_cast<float>(given.real());
      } else if (is_multi_label) {
        min_score = 0.5F;
      }
    }

    Channels channels;  ///< One, unless the model ran on each channel of samples.
    float min_score = -INFINITY;
  };

  /// Those that reach `min_score`, best first.
  std::span<const Ranked> classes_of(const Result& result, std::size_t row) const {
    const std::span all(reinterpret_cast<const Ranked*>(result.data) + row * args_.top, args_.top);
    const float least = static_cast<const Local&>(*result.local).min_score;
    return {all.begin(), std::ranges::find_if(all, [&](const Ranked& each) {
              return each.index < 0 || each.score < least;
            })};
  }

  void write_class(const Ranked& ranked, std::string_view key, DataWriter& data) const {
    data.open_table(key);
    data.add("label", labels_[ranked.index]);
    data.add("score", ranked.score);
    data.close();
  }

  void write_list(std::span<const Ranked> classes, std::string_view key, DataWriter& data) const {
    data.open_list(key);
    for (const Ranked& ranked : classes) write_class(ranked, {}, data);
    data.close();
  }

  Labels labels_;
  bool is_per_object_;
  bool is_multi_label_;
  std::size_t offset_bytes_ = 0;
  kernels::ClassifyArgs args_;
};

std::vector<Param> classify_params() {
  return {
      labels_param(),
      Param::integer("top", "How many classes of a whole item to report, best first.")
          .range(1, 1000)
          .preset(5),
      Param::boolean("multi_label",
                     "Several labels may hold at once. It reports all that reach "
                     "`min_score`, up to 100, whatever `top` is.")
          .preset(false),
      Param::real("min_score",
                  "A class with a lower score is left out. With `multi_label`, 0.5 by default.")
          .range(0, 1)
          .per_source(),
      activation_param(
          "What makes scores of the model's numbers. By default nothing if the model "
          "ends in a sigmoid or a softmax, and a sigmoid with `multi_label`. Otherwise "
          "a softmax, unless they add up to 1 or there is only one."),
  };
}

}  // namespace

void add_classify(Registry& registry) {
  registry.add(StageType{
      .name = "classify",
      .help = "Reports a classifier's best classes, for a whole item or for each cropped object.",
      .params = classify_params(),
      .takes = {Kind::tensors},
      .gives = Kind::values,
      .data =
          "`classes`: `label`, `score`; if the model ran on each of several channels, "
          "`channels`: `classes`. Behind `crop`, it gives objects: as the input of `crop`, each "
          "chosen one with `attributes.NAME`, where NAME is this stage's; past `max_objects`, "
          "`uncropped`",
      .fields = classify_fields,
      .adds = {.attributes = true},
      .make = [](const Setting& params, std::span<const Shape> inputs) {
        return std::make_unique<Classify>(params, inputs.front());
      }});
}

}  // namespace penstock
