#include "service/run/tuning.hpp"

namespace penstock {
namespace {

PipelineConfig without_tuning(PipelineConfig pipeline, const Registry& registry) {
  for (StageConfig& stage : pipeline.stages) {
    Setting fixed;
    for (const Param& param : registry.stages().at(stage.type).params) {
      if (!param.is_per_source) fixed.set(param.name, stage.params[param.name]);
    }
    stage.params = std::move(fixed);
  }
  return pipeline;
}

}  // namespace

bool are_built_alike(const PipelineConfig& a, const PipelineConfig& b, const Registry& registry) {
  return without_tuning(a, registry) == without_tuning(b, registry);
}

Setting tuning_of(const PipelineConfig& pipeline, const Setting& overrides,
                  const Registry& registry) {
  Setting tuning;
  for (const StageConfig& stage : pipeline.stages) {
    Setting values;
    for (const Param& param : registry.stages().at(stage.type).params) {
      if (!param.is_per_source) continue;
      const Setting& own = overrides[stage.name][param.name];
      values.set(param.name, own.is_set() ? own : stage.params[param.name]);
    }
    tuning.set(stage.name, std::move(values));
  }
  return tuning;
}

}  // namespace penstock
