// Each operator that is lowered, against ONNX Runtime.

#include "tests/plugins/lowering_fixture.hpp"

namespace penstock::test {
namespace {

using Names = std::vector<std::string>;

using Operators = Lowering;
PENSTOCK_ON_BOTH_DEVICES(Operators);

TEST_P(Operators, OfOneNumber) {
  for (const std::string type :
       {"Abs", "Elu", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish", "Identity", "Dropout",
        "LeakyRelu", "Mish", "Neg", "Relu", "Sigmoid", "Softplus", "Tanh"}) {
    SCOPED_TRACE(type);
    Sketch m(20);
    expect_same(m, {m.node(type, {m.wide(11)})});
  }
  for (const std::string type : {"Log", "Reciprocal", "Sqrt"}) {
    SCOPED_TRACE(type);
    Sketch m;
    expect_same(m, {m.node(type, {m.node("Add", {m.wide(8), m.number(5)})})});
  }
}

/// Numbers that are a whole one and a quarter, whatever the input is rounded to.
std::string quarters(Sketch& m, int shift = 0) {
  std::vector<float> values(Sketch::kWidth);
  for (int k = 0; float& value : values)
    value = static_cast<float>((k++ * (shift + 1)) % 5) - 1.75F;
  return m.node("Add",
                {m.node("Mul", {m.picture, m.number(0)}), m.numbers({Sketch::kWidth}, values)});
}

TEST_P(Operators, Rounding) {
  Sketch m;
  expect_same(m, {m.node("Floor", {quarters(m)}), m.node("Ceil", {quarters(m)})});
}

TEST_P(Operators, Clip) {
  Sketch m;
  const std::string x = m.wide(8);
  expect_same(
      m, {m.node("Clip", {x, m.number(-0.5), m.number(1)}), m.node("Clip", {x, "", m.number(0)})});
  Sketch old(9);
  expect_same(old, {old.node("Clip", {old.wide(8)}, {{"min", 0.0F}, {"max", 0.7F}})});
}

TEST_P(Operators, OfTwoNumbers) {
  for (const std::string type : {"Add", "Sub", "Mul", "Div", "Min", "Max", "Pow", "Sum"}) {
    SCOPED_TRACE(type);
    Sketch m;
    const auto positive = [&] { return m.node("Add", {m.wide(12), m.number(5)}); };
    const std::string x = positive();
    const std::string column = m.node("ReduceMean", {positive()}, {{"axes", Dims{3}}});
    const auto tamed = [&](const std::string& name) { return m.node("Sqrt", {name}); };
    expect_same(m, {m.node(type, {x, tamed(positive())}), m.node(type, {x, m.number(2)}),
                    m.node(type, {m.number(1.5), x}), m.node(type, {tamed(column), tamed(x)}),
                    m.node(type, {m.seeded({12, 1, 1}, 1, 2), positive()}),
                    m.node(type, {column, m.seeded({Sketch::kWidth}, 1, 2)})});
  }
}

TEST_P(Operators, PRelu) {
  Sketch m;
  expect_same(m, {m.node("PRelu", {m.wide(8), m.seeded({8, 1, 1})})});
}

TEST_P(Operators, TruthsAndCasts) {
  const auto as_real = [](Sketch& m, const std::string& name) {
    return m.node("Cast", {name}, {{"to", 1}});
  };
  for (const std::string type : {"Equal", "Greater", "Less", "GreaterOrEqual", "LessOrEqual"}) {
    SCOPED_TRACE(type);
    Sketch m;
    expect_same(m, {as_real(m, m.node(type, {quarters(m), quarters(m, 1)})),
                    as_real(m, m.node(type, {m.number(0.25), quarters(m)}))});
  }
  Sketch m;
  const std::string a = m.node("Greater", {quarters(m), m.number(0)});
  const std::string b = m.node("Cast", {m.node("Floor", {quarters(m, 2)})}, {{"to", 9}});
  expect_same(m, {as_real(m, m.node("And", {a, b})), as_real(m, m.node("Or", {a, b})),
                  as_real(m, m.node("Not", {a})), m.node("Where", {a, m.picture, m.number(7)}),
                  m.node("Where", {b, m.seeded({3, 1, 1}), m.picture})});
}

TEST_P(Operators, IsNaN) {
  Sketch m;
  const std::string root = m.node("Sqrt", {quarters(m)});
  expect_same(m, {m.node("Where", {m.node("IsNaN", {root}), m.number(-1), root})});
}

TEST_P(Operators, Normalizations) {
  Sketch m;
  const std::string x = m.wide(10);
  const auto ten = [&] { return m.seeded({10}, 0.5, 2); };
  expect_same(m, {m.node("BatchNormalization", {x, ten(), ten(), ten(), ten()}),
                  m.node("InstanceNormalization", {x, ten(), ten()}),
                  m.node("LayerNormalization", {m.transpose(x, {0, 2, 3, 1}), ten(), ten()}),
                  m.node("LayerNormalization", {x, m.seeded({12, 20})}, {{"axis", 2}})});
}

TEST_P(Operators, Reshapes) {
  Sketch m;
  const std::string x = m.wide(8);
  const std::string wider = m.node("Unsqueeze", {x, m.ints({-1, 2})});
  expect_same(m, {m.reshape(x, {0, 2, 4, -1}), m.reshape(x, {0, 20, 8, 12}), m.node("Flatten", {x}),
                  m.transpose(x, {0, 3, 1, 2}), wider, m.node("Squeeze", {wider, m.ints({2})}),
                  m.node("Expand", {wider, m.ints({1, 1, 2, 1, 1, 3})})});
}

TEST_P(Operators, ShapesAreFolded) {
  Sketch m;
  const std::string x = m.wide(8);
  const std::string batch = m.node("Slice", {m.node("Shape", {x}), m.ints({0}), m.ints({1})});
  const std::string sides = m.node("ReduceProd", {m.node("Shape", {x}, {{"start", -2}})});
  const std::string dims = m.node("Concat", {batch, m.ints({-1}), sides}, {{"axis", 0}});
  expect_same(m, {m.node("Reshape", {x, dims})});
}

TEST_P(Operators, SlicesAndSplits) {
  Sketch m(18);
  const std::string x = m.wide(11);
  const auto slice = [&](const Dims& starts, const Dims& ends, const Dims& axes,
                         const Dims& steps) {
    return m.node("Slice", {x, m.ints(starts), m.ints(ends), m.ints(axes), m.ints(steps)});
  };
  constexpr std::int64_t kEnd = std::numeric_limits<std::int64_t>::max();
  Names outputs = m.nodes("Split", {x}, {{"axis", 1}, {"num_outputs", 3}}, 3);
  outputs.insert(outputs.end(), {m.split(x, {2, 9})[1], slice({1, 0}, {kEnd, -3}, {2, -1}, {2, 3}),
                                 slice({-1}, {-kEnd}, {1}, {-1}), slice({15}, {2}, {3}, {-4})});
  expect_same(m, outputs);
  Sketch old(9);
  expect_same(old, {old.node("Slice", {old.wide(8)},
                             {{"starts", Dims{2}}, {"ends", Dims{5}}, {"axes", Dims{1}}})});
}

TEST_P(Operators, Gather) {
  Sketch m;
  const std::string x = m.wide(9);
  const auto gather = [&](const Constant& places, std::int64_t axis) {
    return m.node("Gather", {x, m.constant(places)}, {{"axis", axis}});
  };
  expect_same(m,
              {gather(Constant::of({}, Dims{-2}), 1), gather(Constant::of({3}, Dims{1, 4, 7}), 2),
               gather(Constant::of({2, 2}, Dims{5, 0, 19, 5}), -1)});
}

TEST_P(Operators, Concat) {
  for (const std::int64_t axis : {1, 2, -1}) {
    Sketch m;
    const std::string x = m.wide(8);
    const std::string joined =
        m.node("Concat", {x, m.wide(8), m.node("Relu", {x}), x}, {{"axis", axis}});
    expect_same(m, {m.node("Neg", {joined}), m.node("Concat", {m.wide(8), x}, {{"axis", axis}})});
  }
}

TEST_P(Operators, Pad) {
  for (const std::string mode : {"constant", "edge", "reflect"}) {
    SCOPED_TRACE(mode);
    Sketch m;
    expect_same(m, {m.node("Pad", {m.wide(8), m.ints({0, 0, 2, 0, 0, 0, 1, 3}), m.number(0.5)},
                           {{"mode", mode}})});
  }
}

TEST_P(Operators, Resize) {
  for (const std::string coordinates :
       {"half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"}) {
    for (const std::string mode : {"nearest", "linear"}) {
      SCOPED_TRACE(coordinates + ' ' + mode);
      Sketch m(17, 1);
      const std::string x = m.wide(8);
      Sketch::Attributes how{{"coordinate_transformation_mode", coordinates}, {"mode", mode}};
      Names outputs{m.node("Resize", {x, "", m.floats({1, 1, 2, 2})}, how),
                    m.node("Resize", {x, "", "", m.ints({1, 8, 7, 33})}, how)};
      how["nearest_mode"] = "floor";
      outputs.push_back(m.node("Resize", {x, "", m.floats({1, 1, 1.5, 3})}, how));
      expect_same(m, outputs);
    }
  }
  Sketch old(9);
  expect_same(old, {old.node("Upsample", {old.wide(8), old.floats({1, 1, 2, 3})})});
}

TEST_P(Operators, Pooling) {
  for (const std::string type : {"MaxPool", "AveragePool"}) {
    SCOPED_TRACE(type);
    Sketch m(19);
    const std::string x = m.wide(13);
    const auto pool = [&](const std::string& from, const Dims& size, Sketch::Attributes how) {
      how["kernel_shape"] = size;
      return m.node(type, {from}, how);
    };
    Names outputs{pool(x, {5, 5}, {{"pads", Dims(4, 2)}}),
                  pool(x, {7, 9}, {{"pads", Dims(4, 3)}, {"strides", Dims(2, 2)}}),
                  pool(x, {3, 3}, {{"strides", Dims(2, 2)}, {"ceil_mode", 1}}),
                  pool(x, {2, 3}, {{"strides", Dims{2, 3}}, {"auto_pad", "SAME_LOWER"}}),
                  pool(x, {3, 2}, {{"dilations", Dims{2, 3}}, {"pads", Dims{1, 0, 2, 1}}}),
                  pool(m.picture, {4, 4}, {{"strides", Dims(2, 4)}}),
                  pool(m.reshape(x, {0, 13, -1}), {4}, {{"strides", Dims{3}}}),
                  m.node("Global" + type, {x})};
    if (type == "AveragePool") {
      outputs.push_back(pool(x, {3, 3}, {{"pads", Dims(4, 1)}, {"count_include_pad", 1}}));
    }
    expect_same(m, outputs);
  }
}

TEST_P(Operators, Reductions) {
  for (const std::string type : {"ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"}) {
    SCOPED_TRACE(type);
    Sketch m(18);
    const std::string x = m.wide(70);
    const auto over = [&](const Dims& axes, std::int64_t keeps) {
      return m.node(type, {x, m.ints(axes)}, {{"keepdims", keeps}});
    };
    expect_same(
        m, {over({1}, 1), over({-1}, 0), over({2, 3}, 0), over({1, 3}, 1), over({1, 2, 3}, 1)});
  }
}

TEST_P(Operators, Softmax) {
  for (const int opset : {11, 17}) {
    Sketch m(opset);
    const std::string x = m.wide(45);
    const std::string long_lines = m.reshape(x, {0, 5, -1});
    expect_same(m, {m.node("Softmax", {x}, {{"axis", 1}}), m.node("Softmax", {x}, {{"axis", -2}}),
                    m.node("Softmax", {long_lines}, {{"axis", 2}})});
  }
}

TEST_P(Operators, MatMulOfTwoTensors) {
  Sketch m;
  const std::string x = m.reshape(m.wide(42), {0, 2, 21, -1});
  const std::string scores = m.node("MatMul", {m.transpose(x, {0, 1, 3, 2}), x});
  expect_same(m, {scores, m.node("MatMul", {x, scores}), m.node("MatMul", {m.seeded({5, 21}), x})});
}

TEST_P(Operators, MatMulWithWeights) {
  Sketch m;
  const std::string lines = m.reshape(m.transpose(m.wide(16), {0, 2, 3, 1}), {0, 4, -1, 16});
  const std::string sum =
      m.node("Add", {m.seeded({16}), m.node("MatMul", {lines, m.seeded({16, 16})})});
  expect_same(m, {m.node("Add", {sum, lines}), m.node("MatMul", {m.wide(2), m.seeded({20, 5})})});
}

TEST_P(Operators, Gemm) {
  Sketch m;
  const std::string x = m.node("Flatten", {m.node("GlobalMaxPool", {m.wide(12)})});
  expect_same(
      m, {m.node("Gemm", {x, m.seeded({7, 12}), m.seeded({7})}, {{"transB", 1}}),
          m.node("Gemm", {x, m.seeded({12, 7}), m.number(1)}, {{"alpha", 2.0F}, {"beta", 0.5F}})});
}

TEST_P(Operators, Conv) {
  Sketch m;
  const std::string x = m.wide(16);
  expect_same(
      m, {m.conv(m.picture, 3, 16, 3, {{"strides", Dims(2, 2)}}), m.conv(m.wide(11), 11, 5, 1),
          m.conv(x, 16, 8, 3, {{"dilations", Dims(2, 2)}}),
          m.conv(x, 16, 8, 4, {{"strides", Dims{2, 1}}, {"auto_pad", "SAME_UPPER"}}),
          m.node("Conv", {m.reshape(x, {0, 16, -1}), m.seeded({9, 16, 5})}, {{"strides", Dims{2}}}),
          m.reshape(m.conv(m.reshape(x, {-1, 8, 12, 20}), 8, 8), {-1, 16, 12, 20})});
}

TEST_P(Operators, ConvOnFewChannels) {
  Sketch m;
  const std::string x = m.node("Pad", {m.wide(4), m.ints({0, 0, 0, 0, 0, 0, 0, 12}), m.number(1)});
  const Sketch::Attributes halving{{"strides", Dims(2, 2)}};
  expect_same(m, {m.conv(x, 4, 16, 3, halving), m.conv(x, 4, 64, 7, halving), m.conv(x, 4, 13, 5),
                  m.conv(x, 4, 32, 6, {{"strides", Dims(2, 2)}, {"pads", Dims(4, 2)}}),
                  m.conv(x, 4, 24, 4, {{"strides", Dims(2, 4)}, {"pads", Dims(4, 0)}})});
}

TEST_P(Operators, ConvInGroups) {
  Sketch m;
  expect_same(m, {m.silu(m.conv(m.wide(128), 128, 128, 3, {{"group", 32}})),
                  m.conv(m.wide(6), 6, 12, 3, {{"group", 6}})});
}

TEST_P(Operators, ConvWithinChannels) {
  Sketch m;
  const std::string x = m.wide(21);
  const std::string plain = m.conv(x, 21, 21, 5, {{"group", 21}, {"strides", Dims(2, 2)}});
  const std::string clipped = m.conv(x, 21, 21, 3, {{"group", 21}, {"dilations", Dims(2, 3)}});
  expect_same(m,
              {m.node("HardSwish", {plain}), m.node("Clip", {clipped, m.number(-1), m.number(1)}),
               m.conv(m.picture, 3, 3, 3, {{"group", 3}})});
}

TEST_P(Operators, ConvTranspose) {
  Sketch m;
  expect_same(m, {m.node("ConvTranspose", {m.wide(10), m.seeded({10, 5, 2, 3}), m.seeded({5})},
                         {{"strides", Dims{2, 3}}})});
}

}  // namespace
}  // namespace penstock::test
