// Products of matrices. One with constant weights is a convolution of one pixel.

#include "plugins/models/lowering/operators/layer.hpp"

namespace penstock::lowering {
namespace {

/// The lines of the node's first input, as the pixels of one row.
View lines_as_pixels(Lowerer& lowerer, const Node& node) {
  Builder& builder = lowerer.builder;
  const Value& value = lowerer.input(node, 0);
  require(is_real(value.type), "on integers");
  const std::int64_t lines = count_of(value.dims) / value.dims.back();
  const Dims flat{1, 1, lines, value.dims.back()};
  const View from = reshaped(lowerer, lowerer.view(node, 0), flat).transposed({0, 3, 1, 2});
  if (const auto ready = builder.convolvable(from, lowerer.in_halves())) return *ready;
  return builder.convolvable(builder.as_pixels({{from}}, lowerer.in_halves()), lowerer.in_halves())
      .value();
}

void lower_linear(Lowerer& lowerer, const Node& node, bool is_by_output, float scale,
                  std::vector<float> biases) {
  const Constant& given = lowerer.constant(node, 1);
  Dims dims = lowerer.input(node, 0).dims;
  const std::int64_t depth = std::exchange(dims.back(), given.dims[is_by_output ? 0 : 1]);
  const std::int64_t outputs = dims.back();
  const std::vector<float> numbers = given.floats();
  std::vector<float> weights(numbers.size());
  for (std::int64_t at = 0; at < std::ssize(numbers); ++at) {
    weights[is_by_output ? at : at % outputs * depth + at / outputs] = scale * numbers[at];
  }
  if (biases.size() == 1) biases.resize(outputs, biases.front());
  const View from = lines_as_pixels(lowerer, node);
  Layer(lowerer, node, std::move(weights), std::move(biases), dims,
        static_cast<int>(dims.size()) - 1)
      .convolve(from, depth, 1, {kernels::Slide{}, kernels::Slide::still(from.dims[3])});
}

void lower_gemm(Lowerer& lowerer, const Node& node) {
  require(node.integer("transA", 0) == 0, "that transposes its first input");
  std::vector<float> biases;
  if (node.has(2)) {
    const Constant& given = lowerer.constant(node, 2);
    require(given.dims.size() < 2 || given.dims[0] == 1, "that adds a whole matrix");
    for (const float bias : given.floats()) biases.push_back(bias * node.get("beta", 1.0F));
  }
  lower_linear(lowerer, node, node.integer("transB", 0) == 1, node.get("alpha", 1.0F), biases);
}

void lower_mat_mul(Lowerer& lowerer, const Node& node) {
  const Value& a = lowerer.input(node, 0);
  const Value& b = lowerer.input(node, 1);
  require(is_real(a.type), "on integers");
  require(a.rank() >= 2 && b.rank() >= 2, "of a vector");
  if (b.constant && b.rank() == 2) return lower_linear(lowerer, node, false, 1, {});

  const Dims outer =
      broadcast_dims({a.dims.begin(), a.dims.end() - 2}, {b.dims.begin(), b.dims.end() - 2});
  const auto with = [&outer](std::int64_t rows, std::int64_t columns) {
    Dims dims = outer;
    dims.insert(dims.end(), {rows, columns});
    return dims;
  };
  const std::int64_t rows = a.dims[a.rank() - 2];
  const std::int64_t depth = a.dims.back();
  const std::int64_t columns = b.dims.back();
  const Dims dims = with(rows, columns);
  const View to = lowerer.builder.add(dims, row_major(static_cast<int>(dims.size())),
                                      lowerer.suits_halves(node.outputs[0], dims));
  lowerer.builder.emit({to,
                        {lowerer.view(node, 0).broadcast(with(rows, depth)),
                         lowerer.view(node, 1).broadcast(with(depth, columns))},
                        kernels::ProductArgs{.rows = static_cast<int>(rows),
                                             .columns = static_cast<int>(columns),
                                             .depth = static_cast<int>(depth)}});
  lowerer.set(node, to);
}

}  // namespace

void add_products(Operators& all) {
  all["Gemm"] = lower_gemm;
  all["MatMul"] = lower_mat_mul;
}

}  // namespace penstock::lowering
