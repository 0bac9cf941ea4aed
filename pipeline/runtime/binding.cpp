#include "pipeline/runtime/binding.hpp"

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/runtime/core.hpp"

namespace penstock {
namespace {

class ArenaBindContext final : public BindContext {
 public:
  ArenaBindContext(const Core& core, Binding& binding, const Setting& own_params,
                   const SourceInfo& info, const Geometry& first_input)
      : BindContext(own_params, info, binding.format, first_input),
        core_(core),
        binding_(binding) {}

 private:
  const void* upload_bytes(std::span<const std::byte> bytes) override {
    std::byte* memory = binding_.memory.emplace_back(core_.memory->take(bytes.size())).data();
    if (!bytes.empty()) core_.device->write(memory, bytes);
    return memory;
  }

  const Core& core_;
  Binding& binding_;
};

}  // namespace

Binding::Binding(const Core& core, const SourceInfo& source, const Format& item_format)
    : format(item_format), stages(core.graph.nodes.size()) {
  if (const auto* block = std::get_if<BlockFormat>(&format)) rows = block->channels;
  const Geometry of_source = geometry_of(format);
  std::vector<Geometry> geometry(stages.size());
  for (std::size_t index = 0; index < stages.size(); ++index) {
    const StageGraph::Node& node = core.graph.nodes[index];
    if (!node.on_device) continue;
    PerStage& stage = stages[index];
    const Setting& params = source.stages[index].params;
    const int input = node.inputs.front();
    ArenaBindContext context(core, *this, params, source,
                             input == StageGraph::kSource ? of_source : geometry[input]);
    try {
      stage.local = node.on_device->bind(context);
      if (node.needs.state_bytes > 0) {
        stage.state = memory.emplace_back(core.memory->take(node.needs.state_bytes * rows)).data();
      }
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
