#include "plugins/models/lowering/lowered_model.hpp"

#include <algorithm>

#include "plugins/models/lowering/lowerer.hpp"

namespace penstock {
namespace {

using lowering::Buffer;
using lowering::Lowerer;
using lowering::View;

std::vector<std::string> output_names(const FittedModel& fitted) {
  std::vector<std::string> names;
  for (const Tensor& tensor : fitted.tensors()) names.push_back(tensor.name);
  return names;
}

void set_input(Lowerer& lowerer, const FittedModel& fitted, std::size_t rows) {
  using kernels::Number;
  const Model::Port& port = fitted.input();
  const OnnxType type = port.number == Number::u8    ? OnnxType::u8
                        : port.number == Number::f16 ? OnnxType::f16
                                                     : OnnxType::f32;
  const Dims dims = fitted.feed().dims(rows);
  View view;
  if (const std::optional<Layout> layout = fitted.feed().picture_layout()) {
    const bool is_planar = layout == Layout::nchw;
    view = lowerer.builder.add_pixels(is_planar ? dims : Dims{dims[0], dims[3], dims[1], dims[2]},
                                      lowerer.in_halves(), kernels::Picture::kPaddedChannels);
    if (!is_planar) view = view.transposed({0, 2, 3, 1});
  } else {
    view = lowerer.builder.add(dims, lowering::row_major(static_cast<int>(dims.size())),
                               type == OnnxType::f16);
  }
  lowerer.builder.buffer_of(view).role = Buffer::Role::input;
  lowerer.set(port.name, {type, dims, {}, view});
}

}  // namespace

struct LoweredModel::Division {
  lowering::Network network;
  std::vector<Cut> cuts;
  bool has_rest = false;
  std::vector<int> rest_nodes;
  std::map<std::string, Constant> sizes;
  std::vector<std::string> causes;
  std::size_t left_nodes = 0;
};

LoweredModel::LoweredModel(const FittedModel& fitted, bool in_halves)
    : fitted_(fitted), graph_(std::make_unique<const OnnxGraph>(fitted.file().bytes())) {
  Division division = divide(group_rows(), in_halves);
  network_ = std::move(division.network);
  cuts_ = std::move(division.cuts);
  has_rest_ = division.has_rest;
  rest_nodes_ = std::move(division.rest_nodes);
  sizes_ = std::move(division.sizes);

  const auto convolutions = std::ranges::count_if(network_.steps, [](const lowering::Step& step) {
    return std::holds_alternative<kernels::ConvolveArgs>(step.what);
  });
  const std::size_t nodes = graph_->nodes().size();
  summary_ = concat(has_rest_ ? concat(nodes - division.left_nodes, " of its ") : "all its ", nodes,
                    " nodes are lowered, to ", convolutions, " convolutions and ",
                    std::ssize(network_.steps) - convolutions, " other kernels");
  if (!has_rest_) {
    graph_.reset();
    return;
  }
  summary_ += "; ONNX Runtime runs the rest, from";
  for (const std::string& cause : division.causes) {
    summary_ += concat(&cause == division.causes.data() ? " " : ", ", cause);
  }
  if (fitted.fixed_batch() == 0 && has_layers()) learn_batches(in_halves);
}

LoweredModel::Division LoweredModel::divide(std::size_t rows, bool in_halves) const try {
  const std::vector<std::string> outputs = output_names(fitted_);
  Lowerer lowerer(*graph_, outputs, in_halves);
  set_input(lowerer, fitted_, rows);
  lowerer.run();

  Division division{.has_rest = !std::ranges::all_of(
                        outputs, [&](const std::string& name) { return lowerer.find(name); })};
  std::map<std::string, const Node*> givers;
  for (const Node& node : graph_->nodes()) {
    for (const std::string& name : node.outputs) givers[name] = &node;
  }
  // Back from the outputs. The rest works its constants out again, since they may hang on the
  // batch.
  std::set<std::string> seen{""};
  std::set<int> rest;
  for (std::vector<std::string> open(outputs.rbegin(), outputs.rend()); !open.empty();) {
    const std::string name = std::move(open.back());
    open.pop_back();
    if (!seen.insert(name).second) continue;
    const lowering::Value* value = lowerer.find(name);
    const Node* giver = givers[name];
    if (value && (!value->constant || !division.has_rest)) {
      division.cuts.push_back({name, value->type, value->dims});
    } else if (value && giver && lowering::reads_only_sizes(*giver) &&
               !lowerer.input(*giver, 0).constant) {
      division.sizes[name] = *value->constant;
    } else if (giver && rest.insert(giver->index).second) {
      if (!value) ++division.left_nodes;
      open.insert(open.end(), giver->inputs.begin(), giver->inputs.end());
    }
  }
  division.rest_nodes.assign(rest.begin(), rest.end());
  for (const auto& [node, cause] : lowerer.refusals()) {
    const bool is_new = std::ranges::count(division.causes, cause) == 0;
    if (is_new && rest.contains(node)) division.causes.push_back(cause);
  }
  if (std::set(outputs.begin(), outputs.end()).size() < outputs.size()) {
    throw ModelError("two of its outputs have one name");
  }
  for (std::size_t k = 0; k < division.cuts.size(); ++k) lowerer.give(division.cuts[k].name, k);
  division.network = std::move(lowerer.builder.network);
  read_joins_by_level(division.network);
  plan_memory(division.network);
  return division;
} catch (const lowering::NotLowered& refusal) {
  throw ModelError(concat("no input or output is lowered ", refusal.what()));
}

/// A second lowering, for two rows, shows which sizes are the batch.
void LoweredModel::learn_batches(bool in_halves) {
  const Division two = divide(2, in_halves);
  const auto doubles = [](const Cut& one, const Cut& other) {
    Dims expected = one.dims;
    if (!expected.empty()) expected.front() *= 2;
    return !expected.empty() && one.name == other.name && other.dims == expected;
  };
  takes_batches_ = two.rest_nodes == rest_nodes_ && std::ranges::equal(cuts_, two.cuts, doubles);
  if (!takes_batches_) return;
  for (const auto& [name, sizes] : sizes_) {
    Dims& growth = growth_[name] = two.sizes.at(name).integers();
    std::ranges::transform(growth, sizes.integers(), growth.begin(), std::minus<>());
  }
}

bool LoweredModel::has_layers() const {
  return std::ranges::any_of(network_.steps, [](const lowering::Step& step) {
    return std::holds_alternative<kernels::ConvolveArgs>(step.what);
  });
}

Dims LoweredModel::cut_dims(std::size_t cut, std::size_t groups) const {
  Dims dims = cuts_[cut].dims;
  if (groups > 1) dims.front() *= static_cast<std::int64_t>(groups);
  return dims;
}

std::string LoweredModel::rest(std::size_t groups) const {
  std::vector<Cut> cuts = cuts_;
  for (std::size_t k = 0; k < cuts.size(); ++k) cuts[k].dims = cut_dims(k, groups);
  std::map<std::string, Constant> sizes = sizes_;
  for (const auto& [name, growth] : growth_) {
    Dims grown = sizes[name].integers();
    for (std::size_t k = 0; k < grown.size(); ++k) grown[k] += (groups - 1) * growth[k];
    sizes[name] = Constant::of(sizes[name].dims, grown);
  }
  return graph_->after(cuts, rest_nodes_, sizes, output_names(fitted_));
}

}  // namespace penstock
