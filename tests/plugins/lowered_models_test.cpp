// What lowering makes of whole graphs: fusion, views, memory, and the division with ONNX Runtime.

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>

#include "plugins/models/cudnn/plan_file.hpp"
#include "tests/plugins/lowering_fixture.hpp"

namespace penstock::test {
namespace {

namespace fs = std::filesystem;

using Models = Lowering;
PENSTOCK_ON_BOTH_DEVICES(Models);

// Each count of kernels has one for the output's change of layout.

TEST_P(Models, ALayerTakesItsScalingAndActivation) {
  using Activate = std::function<std::string(Sketch&, const std::string&)>;
  const auto plain = [](const char* type) -> Activate {
    return [type](Sketch& m, const std::string& x) { return m.node(type, {x}); };
  };
  const Activate six = [](Sketch& m, const std::string& x) {
    return m.node("Clip", {x, m.number(0), m.number(1.5)});
  };
  for (const Activate& activate : {Activate(&Sketch::silu), six, plain("Relu"), plain("LeakyRelu"),
                                   plain("Sigmoid"), plain("Tanh")}) {
    Sketch m;
    const auto each = [&] { return m.seeded({16}, 0.5, 1.5); };
    const std::string normal =
        m.node("BatchNormalization", {m.conv(m.picture, 3, 16), each(), each(), each(), each()});
    EXPECT_EQ(expect_same(m, {activate(m, m.node("Mul", {normal, m.seeded({16, 1, 1})}))}), 2);
  }
}

TEST_P(Models, ALayerTakesAResidualBeforeOrAfterItsActivation) {
  Sketch m;
  const std::string x = m.conv(m.picture, 3, 12);
  const std::string after = m.node("Add", {x, m.silu(m.conv(x, 12, 12))});
  const std::string sum = m.node("Add", {m.conv(after, 12, 12), m.conv(x, 12, 12, 1)});
  EXPECT_EQ(expect_same(m, {m.node("Relu", {sum})}), 5);
}

TEST_P(Models, SplitsAndJoinsMoveNothing) {
  Sketch m;
  std::vector<std::string> parts = m.split(m.silu(m.conv(m.picture, 3, 32)), {16, 16});
  parts.push_back(m.node("Add", {parts[1], m.silu(m.conv(parts[1], 16, 16))}));
  parts.push_back(
      m.node("MaxPool", {parts[2]}, {{"kernel_shape", Dims(2, 3)}, {"pads", Dims(4, 1)}}));
  EXPECT_EQ(expect_same(m, {m.conv(m.node("Concat", parts, {{"axis", 1}}), 64, 8, 1)}), 5);
}

TEST_P(Models, JoinsOfPartsThatCannotMoveAreRight) {
  Sketch m;
  const std::string x = m.conv(m.picture, 3, 16);
  const std::vector<std::string> halves = m.split(x, {8, 8});
  const std::string odd = m.conv(halves[1], 8, 5);
  const auto join = [&](const std::vector<std::string>& parts, std::int64_t channels) {
    return m.conv(m.node("Concat", parts, {{"axis", 1}}), channels, 8, 1);
  };
  expect_same(m, {join({halves[1], halves[0]}, 16), join({odd, x}, 21), join({halves[0], odd}, 13),
                  join({x, x}, 32), x});
}

TEST_P(Models, AShuffleKeepsChannelsLast) {
  Sketch m;
  const std::string apart = m.reshape(m.conv(m.picture, 3, 16), {0, 2, 8, 12, 20});
  const std::string mixed = m.reshape(m.transpose(apart, {0, 2, 1, 3, 4}), {0, 16, 12, 20});
  EXPECT_EQ(expect_same(m, {m.conv(mixed, 16, 8, 1)}), 4);
}

TEST_P(Models, AHeadIsReadWhereItLiesAndWrittenInPlace) {
  Sketch m;
  std::vector<std::string> levels;
  for (const std::int64_t stride : {1, 2}) {
    const Sketch::Attributes how{{"strides", Dims(2, stride)}};
    const std::string both =
        m.node("Concat", {m.conv(m.picture, 3, 32, 3, how), m.conv(m.picture, 3, 8, 3, how)},
               {{"axis", 1}});
    levels.push_back(m.reshape(both, {0, 40, -1}));
  }
  const auto parts = m.split(m.node("Concat", levels, {{"axis", 2}}), {32, 8});
  const std::string odds = m.node(
      "Softmax", {m.transpose(m.reshape(parts[0], {0, 4, 8, -1}), {0, 2, 1, 3})}, {{"axis", 1}});
  const std::string edges = m.reshape(m.conv(odds, 8, 1, 1), {0, 4, -1});
  const std::string head =
      m.node("Concat", {m.node("Mul", {edges, m.seeded({300})}), m.node("Sigmoid", {parts[1]})},
             {{"axis", 1}});
  EXPECT_EQ(expect_same(m, {head}), 9);
}

TEST_P(Models, AFixedBatchRunsInGroups) {
  Sketch m(17, 2);
  const std::string x = m.conv(m.picture, 3, 8);
  const std::string joined =
      m.node("Concat", {m.conv(x, 8, 8), m.node("Relu", {x})}, {{"axis", 2}});
  expect_same(m, {m.reshape(m.conv(joined, 8, 4), {2, -1})});
}

TEST_P(Models, LayersTakeTurnsAtTheirMemory) {
  Sketch m;
  std::string x = m.conv(m.picture, 3, 16);
  for (int layer = 0; layer < 6; ++layer) x = m.node("Tanh", {m.conv(x, 16, 16, 1)});
  const auto fitted = fit(m, {x});
  EXPECT_EQ(LoweredModel(*fitted, true).network().scratch_bytes, 2 * 2 * 16 * 12 * 20);
}

TEST_P(Models, TheRestGoesToOnnxRuntimeInBatches) {
  for (const bool has_batch_first : {true, false}) {
    Sketch m;
    const std::string x = m.conv(m.picture, 3, 8);
    const Dims axes = has_batch_first ? Dims{0, 1, 2, 3} : Dims{1, 0, 2, 3};
    const std::string summed = m.node("CumSum", {m.transpose(x, axes), m.ints({2})});
    const std::string shaped = m.node("Reshape", {m.transpose(summed, axes), m.node("Shape", {x})});
    const auto fitted = fit(m, {shaped, m.node("Relu", {x})});
    const auto model = std::make_shared<const LoweredModel>(*fitted, false);
    EXPECT_TRUE(model->summary().ends_with("ONNX Runtime runs the rest, from CumSum"));
    ASSERT_EQ(model->rest_takes_batches(), has_batch_first);

    EXPECT_EQ(fault_of(model), "");  // A trial runs the rest, and compares that with the whole.
  }
}

TEST_P(Models, OddUsesOfOperatorsAreLeftToOnnxRuntime) {
  // ONNX Runtime declares one size for this and gives another, so it cannot run into our buffers.
  Sketch dilated(17, 1);
  const std::string pooled = dilated.node(
      "MaxPool", {dilated.picture},
      {{"kernel_shape", Dims(2, 2)}, {"auto_pad", "SAME_UPPER"}, {"dilations", Dims(2, 2)}});
  EXPECT_TRUE(LoweredModel(*fit(dilated, {pooled}), false).has_rest());

  Sketch m(17, 1);
  const std::string none =
      m.node("MatMul", {m.picture, m.constant(Constant::of({20, 0}, Floats()))});
  const auto fitted =
      fit(m, {m.node("Concat", {m.node("Add", {none, m.number(1)}), m.picture}, {{"axis", 3}})});
  const auto model = std::make_shared<const LoweredModel>(*fitted, false);
  EXPECT_TRUE(model->has_rest());
  EXPECT_EQ(fault_of(model), "");
}

TEST_P(Models, AnOutputThatIsNamedTwiceIsNotLowered) {
  Sketch m;
  const std::string x = m.node("Relu", {m.picture});
  EXPECT_THROW(LoweredModel(*fit(m, {x, m.node("Neg", {x}), x}), false), ModelError);
}

TEST_P(Models, ATensorOfOneChannelIsJoinedAndReadAcrossItsLines) {
  Sketch m;
  const std::string column = m.node("ReduceMax", {m.wide(8)}, {{"axes", Dims{3}}});
  const std::string row = m.node("MatMul", {m.reshape(column, {0, 96}), m.seeded({96, 8})});
  const std::string single =
      m.node("ReduceMax", {m.reshape(column, {0, 1, 96})}, {{"axes", Dims{2}}});
  expect_same(m,
              {row, m.node("Neg", {m.node("Concat", {column, m.wide(8)}, {{"axis", 3}})}), single});
}

/// Those in the test data, and in the folder `PENSTOCK_TEST_MODELS`.
TEST_P(Models, RealOnesAgreeWithOnnxRuntime) {
  std::vector<fs::path> paths;
  for (const auto& [variable, below] :
       {std::pair("PENSTOCK_TEST_DATA", "models"), {"PENSTOCK_TEST_MODELS", ""}}) {
    const char* root = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
    if (!root) continue;
    for (const fs::path& path : fs::directory_iterator(fs::path(root) / below)) {
      if (path.extension() == ".onnx") paths.push_back(path);
    }
  }
  if (paths.empty()) GTEST_SKIP() << "PENSTOCK_TEST_DATA is not set";
  for (const fs::path& path : paths) {
    const bool takes_levels = path.filename().string().starts_with("yolox") ||
                              path.filename().string().starts_with("person");
    const auto fitted = fit(path, 0, takes_levels ? 255 : 1);
    for (const bool in_halves : {false, true}) {
      const auto model = std::make_shared<const LoweredModel>(*fitted, in_halves);
      std::cout << path.filename().string() << ": " << model->summary() << "; "
                << (model->network().scratch_bytes >> 10) << " KiB a row\n";
      EXPECT_EQ(fault_of(model), "") << path << (in_halves ? " in f16" : "");
    }
  }
}

TEST(Tf32, RoundsTheWeightsOfConvolutionsToTheNearestAndNothingElse) {
  const Floats numbers{1.0009F, -1.0009F, 1.0004F, 1.0009F};
  const auto bytes = std::as_bytes(std::span(numbers));
  const lowering::Network network{
      .buffers = {{.width = 3}, {.place = 3 * sizeof(float)}},
      .steps = {{.from = {{}, {.buffer = 0}, {.buffer = 1}}, .what = kernels::ConvolveArgs()}},
      .constants = {bytes.begin(), bytes.end()}};
  Floats got(numbers.size());
  kernels::to_floats(constants_for_tf32(network).data(), kernels::Number::f32, got);
  EXPECT_EQ(got, (Floats{1 + 1.0F / 1024, -1 - 1.0F / 1024, 1, 1.0009F}));
}

TEST(Check, FindsWrongScoresBesideLargeBoxesAndLetsRoundingPass) {
  Floats expected(1000, 0.02F);
  std::fill_n(expected.begin(), 50, 300.0F);
  const auto with = [&](std::size_t first, std::size_t count, float factor) {
    Floats got = expected;
    for (float& number : std::span(got).subspan(first, count)) number *= factor;
    return difference(got, expected).text;
  };
  EXPECT_EQ(with(0, 1000, 1.004F), "");
  EXPECT_EQ(with(0, 50, 1.05F), "is off by 5%");
  EXPECT_EQ(with(500, 100, 2), "is off by over 10% in 100 of 1000 numbers");
  EXPECT_EQ(with(999, 1, INFINITY), "has numbers that are not finite");
}

TEST_P(Models, AFewNumbersThatJumpAreAFaultOnlyIfTheyDoSoOnEveryInput) {
  Sketch m;
  const auto fitted = fit(m, {m.node("Exp", {m.picture})});
  const LoweredModel model(*fitted, false);
  lowering::Trials trials(model);
  std::set<Floats> seen;
  // Of the last group, `share` of the numbers are multiplied in the first `spoilt` runs.
  const auto fault_with = [&](double share, float factor, std::size_t spoilt) {
    seen.clear();
    return trials.fault_of([&](const lowering::Trial& trial) {
      lowering::Trial::Ends ends = trial.expected();
      Floats& last = ends[1][0];
      seen.insert(last);
      const auto count = static_cast<std::size_t>(share * static_cast<double>(last.size()));
      for (float& number : std::span(last).first(seen.size() <= spoilt ? count : 0)) {
        number *= factor;
      }
      return ends;
    });
  };
  EXPECT_EQ(fault_with(0.02, 2, 0), "");
  EXPECT_EQ(seen.size(), 1);
  EXPECT_EQ(fault_with(0.02, 2, 2), "");
  EXPECT_EQ(seen.size(), 3);
  EXPECT_NE(fault_with(0.02, 2, 99), "");
  EXPECT_NE(fault_with(0.2, 2, 1), "");
  EXPECT_NE(fault_with(1, 1.05F, 1), "");
  EXPECT_NE(fault_with(0.02, INFINITY, 1), "");
}

TEST(PlanFile, GivesBackOnlyWhatIsWholeAndForTheSameModelCardAndLibrary) {
  const ScratchFolder folder;
  const std::string state = folder.path("state");
  const cudnn::SavedPlans plans{{"a", {1, 2, 0, 255}}, {"b", std::vector<std::uint8_t>(999, 7)}};
  const cudnn::PlanFile file(state, "model", "card", "9.1");
  EXPECT_TRUE(file.read().empty());
  file.write(plans);
  EXPECT_EQ(file.read(), plans);
  for (const cudnn::PlanFile& other : {cudnn::PlanFile(state, "other", "card", "9.1"),
                                       {state, "model", "other", "9.1"},
                                       {state, "model", "card", "9.2"}}) {
    fs::copy_file(file.path(), other.path());
    EXPECT_TRUE(other.read().empty());
  }
  std::fstream(file.path()).seekp(600).put(8);
  EXPECT_TRUE(file.read().empty());
  file.write(plans);
  fs::resize_file(file.path(), 500);
  EXPECT_TRUE(file.read().empty());

  for (int model = 0; model < 40; ++model) {
    cudnn::PlanFile(state, std::to_string(model), "card", "9.1").write(plans);
  }
  EXPECT_EQ(std::distance(fs::directory_iterator(state + "/plans"), {}), 32);
  cudnn::PlanFile(folder.write("file", ""), "model", "card", "9.1").write(plans);
}

}  // namespace
}  // namespace penstock::test
