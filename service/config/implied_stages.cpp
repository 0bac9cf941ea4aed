#include "service/config/implied_stages.hpp"

#include <algorithm>
#include <utility>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

void move_key(std::string_view key, Setting& from, Setting& to) {
  if (!from[key].is_set()) return;
  to.set(key, from[key]);
  Setting::Table rest = from.table();
  std::erase_if(rest, [&](const auto& member) { return member.first == key; });
  const std::uint32_t line = from.line;
  from = std::move(rest);
  from.line = line;
}

/// With `spec` left unchecked if there is a problem, so that it is the only one.
std::optional<StageConfig> implied_by(Reading& reading, StageSpec& spec) {
  const std::size_t problems_before = reading.problems.size();
  Setting table;
  reading.try_make(spec.params, spec.key, [&] { table = spec.type->implies(spec.params); });
  StageConfig stage{.inputs = {"source"}, .key = spec.key, .implied_by = spec.name};
  if (table.is_set()) {
    table.line = spec.params.line;
    Setting own;
    move_key("type", table, own);
    stage.type = own["type"].text();
    stage.name = concat(spec.name, '_', stage.type);
    stage.params =
        reading.checker.check(reading.registry.stages().at(stage.type).params, table, spec.key);
    stage.params.line = spec.params.line;
  }
  if (reading.problems.size() > problems_before) spec.type = nullptr;
  if (!spec.type || !table.is_set()) return std::nullopt;
  return stage;
}

}  // namespace

bool would_read_video(const StageSpec& spec) {
  try {
    return spec.type && spec.type->implies && spec.type->implies(spec.params).is_set();
  } catch (const std::exception&) {
    return true;
  }
}

void add_implied_stages(Reading& reading, std::vector<StageConfig>& stages,
                        std::vector<StageSpec>& specs) {
  for (std::ptrdiff_t index = 0; index < std::ssize(specs); ++index) {
    StageSpec& spec = specs[index];
    const bool reads_source =
        spec.inputs.empty() ? index == 0 : spec.inputs == std::vector<std::string>{"source"};
    if (!reads_source || !spec.type || !spec.type->implies) continue;
    std::optional<StageConfig> stage = implied_by(reading, spec);
    if (!stage) continue;
    // A frame that is skipped then costs no picture either.
    move_key("when", spec.params, stage->params);
    move_key("at_least_every_s", spec.params, stage->params);
    stages[index].params = spec.params;
    stages[index].inputs = spec.inputs = {stage->name};
    specs.insert(specs.begin() + index, {.name = stage->name,
                                         .type = &reading.registry.stages().at(stage->type),
                                         .params = stage->params,
                                         .inputs = stage->inputs,
                                         .key = stage->key});
    stages.insert(stages.begin() + index++, std::move(*stage));
  }
}

Setting with_gates_moved(Setting overrides, std::span<const StageConfig> stages) {
  for (const StageConfig& stage : stages) {
    Setting from = overrides[stage.implied_by];
    if (stage.implied_by.empty() || !from["at_least_every_s"].is_set()) continue;
    Setting to = overrides[stage.name];
    if (to.is_set() && !to.is<Setting::Table>()) continue;
    move_key("at_least_every_s", from, to);
    overrides.set(stage.implied_by, std::move(from));
    overrides.set(stage.name, std::move(to));
  }
  return overrides;
}

}  // namespace penstock
