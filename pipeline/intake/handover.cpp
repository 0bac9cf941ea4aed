#include "pipeline/intake/handover.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>
#include <tuple>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

using Node = StageGraph::Node;

bool is_same_input(const Shape& a, const Shape& b) {
  const auto traits = [](const Shape& shape) {
    return std::tie(shape.kind, shape.width, shape.height, shape.color, shape.dtype, shape.layout,
                    shape.black, shape.white, shape.block);
  };
  return traits(a) == traits(b);
}

/// The inputs that give a host stage's state its meaning. Objects are in the source's pixels
/// whichever device stage found them, so those do not count.
std::set<std::string> origins_of(const StageGraph& graph, const Node& node) {
  std::set<std::string> origins;
  for (const int input : node.inputs) {
    if (input == StageGraph::kSource) continue;
    const Node& from = graph.node(input);
    if (from.on_host || from.output.kind != Kind::objects) origins.insert(from.name);
  }
  return origins;
}

/// Whether `node` gets what `old` got. One that takes several inputs may get more.
bool reads_the_same(const StageGraph& before, const Node& old, const StageGraph& graph,
                    const Node& node) {
  if (node.on_device) {
    return is_same_input(before.shape_of(old.inputs.front()), graph.shape_of(node.inputs.front()));
  }
  const std::set<std::string> had = origins_of(before, old);
  const std::set<std::string> has = origins_of(graph, node);
  return node.type->max_inputs > 1 ? std::ranges::includes(has, had) : has == had;
}

/// The contents of such a file may be what has changed.
bool names_a_file(const Node& node) {
  return std::ranges::any_of(node.type->params, [&](const Param& param) {
    return (param.type == ParamType::path || param.takes_file) &&
           node.params[param.name].is<std::string>();
  });
}

/// A member that is not set is as good as none, and the order plays no part.
bool are_same_params(const Setting& a, const Setting& b) {
  const auto is_within = [](const Setting& one, const Setting& other) {
    return std::ranges::all_of(one.table(),
                               [&](const auto& each) { return other[each.first] == each.second; });
  };
  return is_within(a, b) && is_within(b, a);
}

bool takes_over(const Node& node, const StageLocal& old, const StageLocal& fresh) {
  try {
    return old.local && fresh.local && node.stage->take_over(*old.local, *fresh.local);
  } catch (const std::exception& error) {
    log(LogLevel::error, "stage ", node.name, " could not keep its state: ", error.what());
    return false;
  }
}

}  // namespace

bool Handover::run(SourcePort& source, Intake& to, const Setting& overrides,
                   std::chrono::milliseconds patience) {
  const std::lock_guard lock(source.bind_mutex_);
  if (source.is_retired()) return true;
  if (source.ring.is_parked() && !source.ring.is_at_rest()) {
    source.intake_.load()->ask_for_sweep();
    return false;
  }
  const std::shared_ptr<Handover> handover(new Handover(source, to, overrides));
  const std::future<void> done = handover->done_.get_future();
  source.ring.park();
  source.request({.handover = handover});
  Phase waiting = Phase::waiting;
  const bool is_late = done.wait_for(patience) != std::future_status::ready &&
                       handover->phase_.compare_exchange_strong(waiting, Phase::given_up);
  if (is_late) {
    source.info_.stages.set(*handover->before_);
    source.ring.stay_parked();
  } else {
    done.wait();
  }
  // Here, since the delivery thread may keep the object for a little longer.
  handover->bindings_.clear();
  handover->host_locals_.clear();
  return !is_late;
}

Handover::Handover(SourcePort& source, Intake& to, const Setting& overrides)
    : source_(source),
      from_(source.intake_.load()->plan),
      to_(to),
      before_(source.info_.stages.get()) {
  try {
    host_locals_ = source.attach_stages(to.plan, overrides);
    for (const std::weak_ptr<Binding>& each : source.bindings_) {
      const std::shared_ptr<Binding> old = each.lock();
      if (old)
        bindings_.push_back({old, std::make_unique<Binding>(to.plan, source.info_, old->format)});
    }
  } catch (...) {
    source.info_.stages.set(*before_);
    throw;
  }
  stage_names_ = source.keep_names(to.plan.graph);
  for (std::size_t stage = 0; stage < host_locals_.size(); ++stage) {
    lineages_.push_back(lineage_of(stage));
  }
}

Handover::Lineage Handover::lineage_of(std::size_t stage) const {
  const StageGraph& graph = to_.plan.graph;
  const Node& node = graph.nodes[stage];
  const auto old = std::ranges::find(from_.graph.nodes, node.name, &Node::name);
  if (old == from_.graph.nodes.end() || old->type != node.type ||
      old->needs.state_bytes != node.needs.state_bytes ||
      !reads_the_same(from_.graph, *old, graph, node)) {
    return {};
  }
  const auto index = static_cast<int>(old - from_.graph.nodes.begin());
  // What a stage without state keeps is cheap to make, and may depend on how it was opened.
  const bool may_keep =
      &*old == &node || ((node.on_host || node.needs.state_bytes > 0) && !names_a_file(node));
  return {.old = index,
          .is_unchanged = may_keep && are_same_params((*before_)[index].params,
                                                      (*source_.info_.stages.get())[stage].params)};
}

bool Handover::begin() {
  Phase waiting = Phase::waiting;
  return phase_.compare_exchange_strong(waiting, Phase::begun);
}

std::uint64_t Handover::carry_over() {
  std::uint64_t kept = carry_host_stages();
  for (Rebinding& binding : bindings_) {
    const std::uint64_t on_device = carry_device_stages(binding);
    if (binding.old == source_.delivered.binding) kept |= on_device;
  }
  return ~kept;
}

std::uint64_t Handover::carry_host_stages() {
  std::uint64_t kept = 0;
  std::uint64_t afresh = 0;  // Of the new stages.
  for (int stage = 0; stage < std::ssize(host_locals_); ++stage) {
    const Node& node = to_.plan.graph.node(stage);
    if (!node.on_host) continue;
    const auto [index, is_unchanged] = lineages_[stage];
    StageLocal& fresh = host_locals_[stage];
    // What it has learnt from a stage that starts again, such as the numbers of tracks, is void.
    const auto voids_it = [&](int input) {
      return input >= 0 && (afresh & stage_bit(input)) != 0 &&
             origins_of(from_.graph, from_.graph.node(lineages_[stage].old))
                 .contains(to_.plan.graph.node(input).name);
    };
    const bool may_go_on = index >= 0 && std::ranges::none_of(node.inputs, voids_it);
    if (may_go_on && takes_over(node, source_.host_locals[index], fresh)) {
      kept |= stage_bit(index);
    } else if (may_go_on && (is_unchanged || !fresh.local)) {
      std::swap(source_.host_locals[index], fresh);
      if (!fresh.maker) fresh.maker = from_.graph.node(index).stage;
      kept |= stage_bit(index);
    } else {
      afresh |= stage_bit(stage);
    }
  }
  return kept;
}

std::uint64_t Handover::carry_device_stages(Rebinding& binding) const {
  std::uint64_t kept = 0;
  // The new stages whose output breaks off, because they or those before them lose their state.
  std::uint64_t broken = 0;
  for (int stage = 0; stage < std::ssize(lineages_); ++stage) {
    const Node& node = to_.plan.graph.node(stage);
    if (!node.on_device) continue;
    binding.fresh->fresh_stages |= stage_bit(stage);
    const bool reads_break = std::ranges::any_of(
        node.inputs, [&](int input) { return input >= 0 && (broken & stage_bit(input)) != 0; });
    if (reads_break || node.needs.state_bytes > 0) broken |= stage_bit(stage);
    const auto [index, is_unchanged] = lineages_[stage];
    Binding::PerStage& fresh = binding.fresh->stages[stage];
    if (index < 0) continue;
    Binding::PerStage& old = binding.old->stages[index];
    // Only to bridge a damaged frame, since a gate lets a fresh stage's first item through.
    fresh.last_records = old.last_records;
    if (reads_break || old.input != fresh.input) continue;
    if (takes_over(node, old, fresh)) {
      std::swap(old.state, fresh.state);
      fresh.last_forced_ns = old.last_forced_ns;
    } else if (is_unchanged) {
      std::swap(old, fresh);
      if (!fresh.maker) fresh.maker = from_.graph.node(index).stage;
    } else {
      continue;
    }
    kept |= stage_bit(index);
    broken &= ~stage_bit(stage);
    if ((binding.old->fresh_stages & stage_bit(index)) == 0) {
      binding.fresh->fresh_stages &= ~stage_bit(stage);
    }
  }
  // What a gated stage would repeat was found with the old parameters.
  for (const StageGraph::Segment& segment : to_.plan.graph.segments) {
    if (segment.gated) binding.fresh->fresh_stages |= stage_bit(*segment.gated);
  }
  return kept;
}

void Handover::complete() {
  if (!source_.is_retired()) {
    for (auto& [old, fresh] : bindings_) {
      std::swap(old->stages, fresh->stages);
      old->fresh_stages = fresh->fresh_stages;
      old->last_job = old->last_lane = 0;
    }
    std::swap(source_.host_locals, host_locals_);
    std::swap(source_.delivered.stage_names, stage_names_);
    source_.delivered.has_changed = true;
    source_.move_to(to_);
  }
  done_.set_value();
}

}  // namespace penstock
