#include "plugins/models/lowering/lowerer.hpp"

#include <algorithm>
#include <ranges>

#include "plugins/models/lowering/operators/operators.hpp"
#include "plugins/models/runtime/model.hpp"

namespace penstock::lowering {
namespace {

/// Up to so many numbers, halves would save no time.
constexpr std::int64_t kFewNumbers = 4096;

bool is_layer(const Node& node) {
  return node.type.starts_with("Conv") || node.type == "MatMul" || node.type == "Gemm";
}

bool is_pure(const Node& node) {
  return !node.has_subgraphs && !node.type.starts_with("Random") && node.type != "Multinomial" &&
         node.type != "Bernoulli";
}

}  // namespace

Lowerer::Lowerer(const OnnxGraph& graph, const std::vector<std::string>& outputs, bool in_halves)
    : builder([this](const std::function<void(View&)>& visit) {
        for (auto& [name, value] : values_) {
          if (value.view) visit(*value.view);
          if (value.chain) std::ranges::for_each(value.chain->operands, visit);
        }
      }),
      graph_(graph),
      in_halves_(in_halves) {
  for (auto& [name, constant] : graph.constants()) {
    values_[name] = {constant.type, constant.dims, std::move(constant)};
  }
  for (const std::string& name : outputs) readers_[name].push_back(nullptr);
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (reads_only_sizes(node)) continue;
    const bool leads_to_layer =
        is_layer(node) || std::ranges::any_of(node.outputs, [&](const std::string& name) {
          return before_layers_.contains(name);
        });
    for (const std::string& name : node.inputs) {
      readers_[name].push_back(&node);
      if (leads_to_layer) before_layers_.insert(name);
    }
  }
}

void Lowerer::run() {
  const auto is_ready = [this](const Node& node) {
    return !node.outputs.empty() && !find(node.outputs.front()) &&
           std::ranges::all_of(node.inputs,
                               [&](const std::string& name) { return name.empty() || find(name); });
  };
  // Constants first, since a layer looks ahead at the nodes that it may fuse.
  for (const Node& node : graph_.nodes()) {
    if (is_ready(node)) fold(node);
  }
  for (const Node& node : graph_.nodes()) {
    if (!is_ready(node)) continue;
    std::vector<Step>& steps = builder.network.steps;
    const auto first_step = std::ssize(steps);
    const auto refuse = [&](const std::string& why) {
      for (const std::string& name : node.outputs) values_.erase(name);
      // Its other steps may have given earlier values their places.
      const auto is_output = [&](const Step& step) {
        return builder.buffer_of(step.to).role == Buffer::Role::output;
      };
      steps.erase(std::remove_if(steps.begin() + first_step, steps.end(), is_output), steps.end());
      refusals_[node.index] = concat(node.type, why.empty() ? "" : " ", why);
    };
    try {
      take(node);
    } catch (const NotLowered& refusal) {
      refuse(refusal.what());
    } catch (const std::out_of_range&) {
      refuse("with such parameters");
    }
  }
}

void Lowerer::take(const Node& node) {
  if (reads_only_sizes(node)) return note_shape(node);
  if (fold(node)) return;
  const auto found = operators().find(node.type);
  if (found == operators().end()) throw NotLowered("");
  found->second(*this, node);
  for (const std::string& name : node.outputs) {
    const Value* value = find(name);
    if (!value && !name.empty() && !readers_[name].empty())
      throw NotLowered("with a second output");
    if (value && count_of(value->dims) == 0) throw NotLowered("with an empty result");
  }
}

/// ONNX Runtime works it out, so any operator will do.
bool Lowerer::fold(const Node& node) {
  std::vector<const Constant*> inputs;
  for (const std::string& name : node.inputs) {
    const Value* value = name.empty() ? nullptr : find(name);
    if (value && !value->constant) return false;
    inputs.push_back(value ? &*value->constant : nullptr);
  }
  if (!is_pure(node)) return false;
  try {
    std::vector<Constant> results =
        node.type == "Identity" ? std::vector{*inputs.at(0)} : evaluate(graph_.alone(node, inputs));
    for (std::size_t k = 0; k < results.size(); ++k) {
      set(node.outputs[k], {results[k].type, results[k].dims, std::move(results[k])});
    }
    return true;
  } catch (const ModelError&) {
    return false;
  }
}

void Lowerer::note_shape(const Node& node) {
  const Value& of = input(node, 0);
  const auto edge = [&](const char* name, std::int64_t otherwise) {
    return of.dims.begin() +
           std::clamp(axis_in(node.integer(name, otherwise), of.rank()), 0, of.rank());
  };
  const auto start = edge("start", 0);
  const Dims sizes(start, std::max(start, edge("end", of.rank())));
  Constant shape = node.type == "Size" ? Constant::of({}, Dims{count_of(of.dims)})
                                       : Constant::of({std::ssize(sizes)}, sizes);
  set(node.outputs.front(), {shape.type, shape.dims, std::move(shape)});
}

Value* Lowerer::find(const std::string& name) {
  const auto found = values_.find(name);
  return found == values_.end() ? nullptr : &found->second;
}

const Constant& Lowerer::constant(const Node& node, std::size_t place) {
  const Value& value = input(node, place);
  if (!value.constant) throw NotLowered(concat("whose input ", place + 1, " is not a constant"));
  return *value.constant;
}

Dims Lowerer::integers(const Node& node, std::size_t place, const char* attribute, Dims otherwise) {
  return node.has(place) ? constant(node, place).integers()
                         : node.get(attribute, std::move(otherwise));
}

View Lowerer::view(const std::string& name) {
  Value& value = values_.at(name);
  if (value.view) return *value.view;
  if (value.constant) {
    return *(value.view = builder.add_constant(value.constant->floats(), value.dims,
                                               row_major(value.rank()), false));
  }
  const Chain& pending = value.chain.value();
  const View to = builder.add(value.dims, pending.order, suits_halves(name, value.dims));
  builder.write(pending, to);
  value.chain.reset();
  return *(value.view = to);
}

Chain Lowerer::chain(const std::string& name) {
  const Value& value = values_.at(name);
  if (value.chain && readers_[name].size() == 1) return *value.chain;
  const View whole = view(name);
  return {{whole}, {}, whole.order()};
}

View Lowerer::convolvable(const std::string& name, const Dims& as) {
  Value& value = values_.at(name);
  if (!is_real(value.type)) throw NotLowered("on integers");
  if (value.chain && value.dims == as) {
    value.view = builder.as_pixels(*value.chain, in_halves_);
    value.chain.reset();
  }
  std::optional<View> pixels = view(name).reshaped(as);
  if (!pixels) throw NotLowered("on such a layout");
  if (auto ready = builder.convolvable(*pixels, in_halves_)) return *ready;
  pixels = builder.as_pixels({{*pixels}}, in_halves_);
  // The next convolution then finds it ready. A constant or a head keeps its digits.
  if (value.dims == as && builder.buffer_of(*value.view).is_half == in_halves_) value.view = pixels;
  return builder.convolvable(*pixels, in_halves_).value();
}

void Lowerer::set(const Node& node, const View& view) {
  set(node.outputs.front(), {input(node, 0).type, view.dims, {}, view});
}

void Lowerer::set(const Node& node, Chain chain) {
  const Dims dims = chain.operands.front().dims;
  set(node.outputs.front(), {input(node, 0).type, dims, {}, {}, std::move(chain)});
}

void Lowerer::fuse(const Node& node, OnnxType type, const Dims& dims) {
  set(node.outputs.front(), {type, dims});
}

bool Lowerer::suits_halves(const std::string& name, const Dims& dims) const {
  return in_halves_ && before_layers_.contains(name) && count_of(dims) > kFewNumbers;
}

View Lowerer::output_for(const std::string& name, const Dims& dims) {
  const Order order = row_major(static_cast<int>(dims.size()));
  return outputs_[name] = builder.add(dims, order, false, Buffer::Role::output);
}

void Lowerer::give(const std::string& name, std::size_t number) {
  const Value& value = values_.at(name);
  const auto written = outputs_.find(name);
  if (written == outputs_.end() || !value.view || !value.view->is_same(written->second)) {
    const Chain from = value.chain ? *value.chain : chain(name);
    builder.write(from, output_for(name, value.dims));
  }
  builder.buffer_of(outputs_.at(name)).place = number;
}

}  // namespace penstock::lowering
