#include "pipeline/plan/binding.hpp"

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/plan/pipeline_plan.hpp"

namespace penstock {
namespace {

[[noreturn]] void refuse(const std::string& cause) {
  throw SourceError(SourceState::unsupported, cause);
}

void check_limits(const Format& format, const PipelinePlan& plan) {
  const Kind kind = plan.graph.source.kind;
  const auto* frame = std::get_if<FrameFormat>(&format);
  if ((frame != nullptr) != (kind == Kind::video) ||
      std::holds_alternative<RecordsFormat>(format) != gives_records(kind)) {
    refuse(concat("the pipeline takes ", name_of(kind)));
  }
  if (gives_records(kind)) return;
  if (frame) {
    if (std::min(frame->width, frame->height) == 0 ||
        std::max(frame->width, frame->height) > kMaxFrameSide) {
      refuse(concat("the picture is ", frame->width, "×", frame->height,
                    ", and a side must be from 1 to ", kMaxFrameSide));
    }
    return;
  }
  const std::uint32_t channels = std::get<BlockFormat>(format).channels;
  const std::uint32_t most = std::min(kMaxChannels, plan.limits.max_rows);
  if (channels == 0 || channels > most) {
    refuse(concat("it has ", channels, " channels, and the limit at this block size is ", most));
  }
}

class ArenaBindContext final : public BindContext {
 public:
  ArenaBindContext(const PipelinePlan& plan, Binding::PerStage& stage, const Setting& own_params,
                   const SourceInfo& info, const Format& item_format)
      : BindContext(own_params, info, item_format, stage.input), plan_(plan), stage_(stage) {}

 private:
  const void* upload_bytes(std::span<const std::byte> bytes) override {
    std::byte* memory = stage_.constants.emplace_back(plan_.memory->take(bytes.size())).data();
    if (!bytes.empty()) plan_.device->write(memory, bytes);
    return memory;
  }

  const PipelinePlan& plan_;
  Binding::PerStage& stage_;
};

}  // namespace

Binding::Binding(const PipelinePlan& plan, const SourceInfo& source, const Format& item_format)
    : format(item_format), stages(plan.graph.nodes.size()) {
  check_limits(format, plan);
  const CurrentStages::List infos = source.stages.get();
  if (const auto* block = std::get_if<BlockFormat>(&format)) rows = block->channels;
  const Geometry of_source = geometry_of(format);
  std::vector<Geometry> geometry(stages.size());
  for (std::size_t index = 0; index < stages.size(); ++index) {
    const StageGraph::Node& node = plan.graph.nodes[index];
    if (!node.on_device) continue;
    PerStage& stage = stages[index];
    const Setting& params = (*infos)[index].params;
    const int input = node.inputs.front();
    stage.input = input == StageGraph::kSource ? of_source : geometry[input];
    ArenaBindContext context(plan, stage, params, source, format);
    try {
      stage.local = node.on_device->bind(context);
      if (node.needs.state_bytes > 0)
        stage.state = plan.memory->take(node.needs.state_bytes * rows);
    } catch (const OutOfMemory& error) {
      throw SourceError(SourceState::failed, concat("stage ", node.name, ": ", error.what()));
    } catch (const std::exception& error) {
      throw SourceError(SourceState::unsupported, concat("stage ", node.name, ": ", error.what()));
    }
    geometry[index] = context.output;
    if (const Setting& every = params["at_least_every_s"]; every.is_set()) {
      stage.at_least_every_ns = to_ns(every.real());
    }
  }
}

}  // namespace penstock
