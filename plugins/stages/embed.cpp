#include "kernels/detect/embed.hpp"

#include <algorithm>

#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/models/tensors.hpp"
#include "plugins/stages/fields.hpp"
#include "plugins/stages/views.hpp"

namespace penstock {
namespace {

/// Each object of a job keeps room for this many in pinned memory.
constexpr std::size_t kMaxNumbers = 4096;

/// The first output that is a list.
const Tensor& embedding_of(const Shape& input) {
  if (!input.is_per_object) {
    throw SettingError("inputs", "embed describes objects; put a crop stage before its infer");
  }
  const auto found = std::ranges::find_if(input.tensors, [](const Tensor& tensor) {
    return is_list(tensor) && elements_of(tensor) > 1 && elements_of(tensor) <= kMaxNumbers;
  });
  if (found != input.tensors.end()) return *found;
  throw SettingError("inputs", concat("embed reads [B, N] with N from 2 to ", kMaxNumbers,
                                      ", but the model gives ", describe(input)));
}

class Embed final : public DeviceStage {
 public:
  Embed(const Setting& params, const Tensor& tensor)
      : offset_bytes_(tensor.offset_bytes),
        size_(elements_of(tensor)),
        is_in_json_(params["in_json"].boolean()) {}

  Shape output() const override { return {.kind = Kind::objects}; }

  Needs needs() const override {
    return {.entry_bytes = sizeof(kernels::EmbedEntry), .result_bytes = size_ * sizeof(float)};
  }

  void prepare(Work& work) const noexcept override {
    new (work.entry)
        kernels::EmbedEntry{reinterpret_cast<const float*>(work.inputs[0] + offset_bytes_),
                            reinterpret_cast<float*>(work.result)};
  }

  void enqueue(const Launch& launch) const override {
    launch.run(kernels::EmbedArgs{table_of<kernels::EmbedEntry>(launch), static_cast<int>(size_)},
               kernels::embed_cpu, PENSTOCK_CUDA(kernels::embed_cuda));
  }

  /// Numbers with no direction are no embedding.
  void report_object(const Result& result, std::string_view key, DataWriter& data) const override {
    const std::span numbers(reinterpret_cast<const float*>(result.data), size_);
    if (std::ranges::all_of(numbers, [](float number) { return number == 0; })) return;
    if (!is_in_json_) return data.add_floats(key, numbers);
    data.open_list(key);
    for (const float number : numbers) data.push(number);
    data.close();
  }

 private:
  std::size_t offset_bytes_;
  std::size_t size_;
  bool is_in_json_;
};

}  // namespace

void add_embed(Registry& registry) {
  registry.add(StageType{
      .name = "embed",
      .help = "Gives each cropped object a second model's output as an embedding of length 1.",
      .params = {Param::boolean("in_json",
                                "Whether sinks write it. Later stages get it either way.")
                     .preset(false)},
      .takes = {Kind::tensors},
      .gives = Kind::objects,
      .data = "as the input of `crop`, each chosen object with `embedding`; past `max_objects`, "
              "`uncropped`",
      .fields = embed_fields,
      .adds = {.embedding = true},
      .make = [](const Setting& params, std::span<const Shape> inputs) {
        return std::make_unique<Embed>(params, embedding_of(inputs.front()));
      }});
}

}  // namespace penstock
