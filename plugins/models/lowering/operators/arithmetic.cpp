// Operators on numbers one by one. They add terms to a chain, so that several share one kernel.

#include <algorithm>
#include <cmath>

#include "plugins/models/lowering/operators/operators.hpp"

namespace penstock::lowering {
namespace {

using kernels::MapArgs;
using kernels::Op;
using kernels::Term;
using Terms = std::vector<Term>;

/// The most that one operator adds.
constexpr std::size_t kTermsAtOnce = 4;
constexpr std::size_t kOperandsAtOnce = 2;

const std::map<std::string, Terms> kPlain{
    {"Abs", {{Op::abs}}},           {"Ceil", {{Op::multiply, -1}, {Op::floor}, {Op::multiply, -1}}},
    {"Erf", {{Op::erf}}},           {"Exp", {{Op::exp}}},
    {"Floor", {{Op::floor}}},       {"HardSwish", {{Op::hard_swish}}},
    {"IsNaN", {{Op::is_nan}}},      {"Log", {{Op::log}}},
    {"Mish", {{Op::mish}}},         {"Neg", {{Op::multiply, -1}}},
    {"Not", {{Op::equal, 0}}},      {"Reciprocal", {{Op::divide_into, 1}}},
    {"Relu", {{Op::max, 0}}},       {"Sigmoid", {{Op::sigmoid}}},
    {"Softplus", {{Op::softplus}}}, {"Sqrt", {{Op::sqrt}}},
    {"Tanh", {{Op::tanh}}},
};

struct Binary {
  Op op;
  std::optional<Op> swapped;  ///< That gives the same with the operands the other way round.
  bool gives_truth = false;
  bool negates = false;
};

const std::map<std::string, Binary> kBinary{
    {"Add", {Op::add, Op::add}},
    {"Sum", {Op::add, Op::add}},
    {"Sub", {Op::subtract, Op::subtract_from}},
    {"Mul", {Op::multiply, Op::multiply}},
    {"Div", {Op::divide, Op::divide_into}},
    {"Pow", {Op::power}},
    {"Min", {Op::min, Op::min}},
    {"Max", {Op::max, Op::max}},
    {"PRelu", {Op::leak}},
    {"And", {Op::min, Op::min}},
    {"Or", {Op::max, Op::max}},
    {"Equal", {Op::equal, Op::equal, true}},
    {"Greater", {Op::greater, Op::less, true}},
    {"Less", {Op::less, Op::greater, true}},
    {"GreaterOrEqual", {Op::less, Op::greater, true, true}},
    {"LessOrEqual", {Op::greater, Op::less, true, true}},
};

std::optional<Terms> clip_terms(Lowerer& lowerer, const Node& node) {
  Terms terms;
  for (const auto& [place, attribute, op] : {std::tuple(1, "min", Op::max), {2, "max", Op::min}}) {
    const Value* bound = node.has(place) ? lowerer.find(node.inputs[place]) : nullptr;
    if (node.has(place) && (!bound || !bound->constant)) return std::nullopt;
    const float number = bound ? bound->constant->floats().at(0) : node.get(attribute, NAN);
    if (!std::isnan(number)) terms.push_back({op, number});
  }
  return terms;
}

/// That input's chain at the result's sizes, with room for one operator more.
Chain open_chain(Lowerer& lowerer, const std::string& name, const Dims& dims) {
  Chain chain = lowerer.chain(name);
  const bool has_room = chain.terms.size() + kTermsAtOnce <= MapArgs::kMaxTerms &&
                        chain.operands.size() + kOperandsAtOnce <= MapArgs::kMaxOperands;
  if (has_room && chain.operands.front().dims == dims) return chain;
  const View whole = lowerer.view(name).broadcast(dims);
  return {{whole}, {}, whole.order()};
}

int add_operand(Chain& chain, const View& view) {
  chain.operands.push_back(view.broadcast(chain.operands.front().dims));
  return static_cast<int>(chain.operands.size()) - 1;
}

/// A constant is laid out as the chain goes through it.
Term term_with(Lowerer& lowerer, Chain& chain, Op op, const std::string& name) {
  const Value& value = *lowerer.find(name);
  if (!value.constant) return {op, 0, add_operand(chain, lowerer.view(name))};
  const std::vector<float> numbers = value.constant->floats();
  if (numbers.size() == 1 && op != Op::select) {
    return op == Op::power && numbers[0] == 2 ? Term{Op::square} : Term{op, numbers[0]};
  }
  Dims dims = value.dims;
  dims.insert(dims.begin(), chain.order.size() - dims.size(), 1);
  return {op, 0,
          add_operand(chain, lowerer.builder.add_constant(numbers, dims, chain.order, false))};
}

Dims result_dims(Lowerer& lowerer, const Node& node) {
  Dims dims;
  for (const std::string& name : node.inputs) dims = broadcast_dims(dims, lowerer.find(name)->dims);
  // No view may be read past its end, even if an earlier size was worked out wrongly.
  for (const std::string& name : node.inputs) {
    require(std::ranges::equal(
                lowerer.find(name)->dims, std::span(dims).last(lowerer.find(name)->dims.size()),
                [](std::int64_t own, std::int64_t all) { return own == 1 || own == all; }),
            "on sizes that differ");
  }
  return dims;
}

void require_reals(const Value& value) {
  require(is_real(value.type) || value.type == OnnxType::boolean, "on integers");
}

void lower_unary(Lowerer& lowerer, const Node& node) {
  require_reals(lowerer.input(node, 0));
  const std::optional<Terms> terms = terms_of(lowerer, node);
  require(terms.has_value(), "with such parameters");
  Chain chain = open_chain(lowerer, node.inputs[0], lowerer.input(node, 0).dims);
  chain.terms.insert(chain.terms.end(), terms->begin(), terms->end());
  lowerer.set(node, std::move(chain));
  if (node.type == "IsNaN") lowerer.find(node.outputs[0])->type = OnnxType::boolean;
}

void lower_binary(Lowerer& lowerer, const Node& node) {
  require(node.inputs.size() == 2, "with other than two inputs");
  require(lowerer.opset() >= 7, "of so old an opset");
  require_reals(lowerer.input(node, 0));
  const Binary& binary = kBinary.at(node.type);
  const Dims dims = result_dims(lowerer, node);
  const auto leads = [&](std::size_t place) {
    const Value& value = lowerer.input(node, place);
    const bool is_open = value.chain && lowerer.readers(node.inputs[place]).size() == 1;
    return std::tuple(!value.constant, value.dims == dims, is_open);
  };
  const bool swaps = binary.swapped && leads(1) > leads(0);
  Chain chain = open_chain(lowerer, node.inputs[swaps ? 1 : 0], dims);
  chain.terms.push_back(
      term_with(lowerer, chain, swaps ? *binary.swapped : binary.op, node.inputs[swaps ? 0 : 1]));
  if (binary.negates) chain.terms.push_back({Op::equal, 0});
  lowerer.set(node, std::move(chain));
  if (binary.gives_truth) lowerer.find(node.outputs[0])->type = OnnxType::boolean;
}

void lower_where(Lowerer& lowerer, const Node& node) {
  require_reals(lowerer.input(node, 1));
  Chain chain = open_chain(lowerer, node.inputs[0], result_dims(lowerer, node));
  const Term term = term_with(lowerer, chain, Op::select, node.inputs[1]);
  term_with(lowerer, chain, Op::select, node.inputs[2]);
  chain.terms.push_back(term);
  lowerer.set(node, std::move(chain));
  lowerer.find(node.outputs[0])->type = lowerer.input(node, 1).type;
}

void lower_cast(Lowerer& lowerer, const Node& node) {
  const auto type = static_cast<OnnxType>(node.integer("to", 0));
  const Value& from = lowerer.input(node, 0);
  require(is_real(type) || type == OnnxType::boolean || type == from.type, "to integers");
  Chain chain = open_chain(lowerer, node.inputs[0], from.dims);
  if (type == OnnxType::boolean) chain.terms.insert(chain.terms.end(), 2, {Op::equal, 0});
  chain.terms.empty() ? lowerer.set(node, chain.operands.front()) : lowerer.set(node, chain);
  lowerer.find(node.outputs[0])->type = type;
}

void lower_batch_normalization(Lowerer& lowerer, const Node& node) {
  const Dims dims = lowerer.input(node, 0).dims;
  const auto [scales, shifts] = normalization_of(lowerer, node);
  Dims by_channel(dims.size() - 1, 1);
  by_channel.at(0) = dims[1];
  Chain chain = open_chain(lowerer, node.inputs[0], dims);
  for (const auto& [op, numbers] : {std::pair(Op::multiply, &scales), {Op::add, &shifts}}) {
    const View operand = *lowerer.builder.add_constant(*numbers).reshaped(by_channel);
    chain.terms.push_back({op, 0, add_operand(chain, operand)});
  }
  lowerer.set(node, std::move(chain));
}

}  // namespace

std::optional<Terms> terms_of(Lowerer& lowerer, const Node& node) {
  if (const auto plain = kPlain.find(node.type); plain != kPlain.end()) return plain->second;
  if (node.type == "Clip") return clip_terms(lowerer, node);
  if (node.type == "LeakyRelu") return Terms{{Op::leak, node.get("alpha", 0.01F)}};
  if (node.type == "Elu") return Terms{{Op::elu, node.get("alpha", 1.0F)}};
  if (node.type == "Gelu" && node.text("approximate", "none") == "none") return Terms{{Op::gelu}};
  if (node.type != "HardSigmoid") return std::nullopt;
  return Terms{{Op::multiply, node.get("alpha", 0.2F)},
               {Op::add, node.get("beta", 0.5F)},
               {Op::max, 0},
               {Op::min, 1}};
}

std::pair<std::vector<float>, std::vector<float>> normalization_of(Lowerer& lowerer,
                                                                   const Node& node) {
  require(node.outputs.size() == 1 && node.integer("training_mode", 0) == 0 &&
              node.integer("spatial", 1) == 1,
          "for training");
  std::vector<float> scales = lowerer.constant(node, 1).floats();
  std::vector<float> shifts = lowerer.constant(node, 2).floats();
  const std::vector<float> means = lowerer.constant(node, 3).floats();
  const std::vector<float> variances = lowerer.constant(node, 4).floats();
  for (std::size_t k = 0; k < scales.size(); ++k) {
    scales[k] /= std::sqrt(variances.at(k) + node.get("epsilon", 1e-5F));
    shifts.at(k) -= means.at(k) * scales[k];
  }
  return {scales, shifts};
}

void add_arithmetic(Operators& all) {
  for (const auto& [type, terms] : kPlain) all[type] = lower_unary;
  for (const char* type : {"Clip", "Elu", "Gelu", "HardSigmoid", "LeakyRelu"}) {
    all[type] = lower_unary;
  }
  for (const auto& [type, binary] : kBinary) all[type] = lower_binary;
  all["BatchNormalization"] = lower_batch_normalization;
  all["Cast"] = lower_cast;
  all["Where"] = lower_where;
}

}  // namespace penstock::lowering
