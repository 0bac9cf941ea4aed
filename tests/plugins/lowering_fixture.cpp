#include "tests/plugins/lowering_fixture.hpp"

#include <cmath>

#include "plugins/models/cudnn/compiled_model.hpp"
#include "plugins/models/provider.hpp"
#include "tests/support/plain_memory.hpp"

namespace penstock::test {
namespace {

using lowering::Trial;

struct CpuTwins {
  void operator()(const kernels::MapArgs& args) const { map_cpu(args); }
  void operator()(const kernels::WindowArgs& args) const { window_cpu(args); }
  void operator()(const kernels::LineArgs& args) const { line_cpu(args); }
  void operator()(const kernels::ProductArgs& args) const { product_cpu(args); }
  void operator()(const kernels::ConvolveArgs& args) const { convolve_cpu(args); }
};

/// What no step has written is NaN, as a half and as a float.
Trial::Ends run_on_cpu(const LoweredModel& model, const Trial& trial) {
  constexpr int kGroups = 2;
  const auto rows = static_cast<std::uint32_t>(kGroups * model.group_rows());
  std::vector<std::byte> scratch(kGroups * model.network().scratch_bytes, std::byte{0xff});
  lowering::Placing placing{.groups = {&rows, static_cast<int>(model.group_rows()), kGroups},
                            .constants = model.network().constants.data(),
                            .scratch = scratch.data(),
                            .input = trial.input().data()};
  std::vector<Floats> cuts;
  for (const Cut& cut : model.cuts()) {
    Floats& floats = cuts.emplace_back(kGroups * count_of(cut.dims), NAN);
    placing.outputs.push_back({reinterpret_cast<std::byte*>(floats.data()), count_of(cut.dims)});
  }
  for (const lowering::Call& call : calls_of(model.network(), placing))
    std::visit(CpuTwins(), call);
  Trial::Ends ends(kGroups);
  for (const Floats& cut : cuts) {
    const auto middle = cut.begin() + std::ssize(cut) / 2;
    ends[0].emplace_back(cut.begin(), middle);
    ends[1].emplace_back(middle, cut.end());
  }
  return ends;
}

/// Over the largest number.
float worst_error(const Floats& got, const Floats& expected) {
  float worst = 0;
  float largest = 1e-6F;
  for (std::size_t at = 0; at < expected.size(); ++at) {
    const float error = std::abs(got.at(at) - expected[at]);
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
    largest = std::max(largest, std::abs(expected[at]));
  }
  return worst / largest;
}

}  // namespace

std::string Sketch::seeded(const Dims& dims, float low, float high) {
  std::vector<float> values(count_of(dims));
  for (float& value : values) value = std::uniform_real_distribution(low, high)(random_);
  return numbers(dims, values);
}

std::string Sketch::wide(std::int64_t channels) {
  Dims picks(channels);
  for (std::int64_t k = 0; k < channels; ++k) picks[k] = k % 3;
  const std::string repeated = node("Gather", {picture, ints(picks)}, {{"axis", 1}});
  return node("Add", {node("Mul", {repeated, seeded({channels, 1, 1}, 1, 3)}),
                      seeded({channels, kHeight, kWidth})});
}

std::string Sketch::conv(const std::string& from, std::int64_t inputs, std::int64_t outputs,
                         std::int64_t size, Attributes attributes) {
  if (!attributes.contains("auto_pad")) attributes.try_emplace("pads", Dims(4, size / 2));
  if (attributes.contains("group")) inputs /= std::get<std::int64_t>(attributes["group"]);
  const float reach = 3 / std::sqrt(static_cast<float>(inputs * size * size));
  return node("Conv",
              {from, seeded({outputs, inputs, size, size}, -reach, reach), seeded({outputs})},
              attributes);
}

std::shared_ptr<const FittedModel> Lowering::fit(const std::string& path, float black,
                                                 float white) {
  const Model::Port port = Model(OnnxFile(path).bytes(), 1).inputs().front();
  const bool is_planar = port.dims[3] != 3;
  const auto side = [&](int axis) {
    const std::int64_t size = port.dims[is_planar ? axis + 1 : axis];
    return static_cast<std::uint32_t>(size > 0 ? size : 320);
  };
  const Shape shape{.kind = Kind::picture,
                    .width = side(2),
                    .height = side(1),
                    .dtype = port.number == kernels::Number::u8    ? Dtype::u8
                             : port.number == kernels::Number::f16 ? Dtype::f16
                                                                   : Dtype::f32,
                    .layout = is_planar ? Layout::nchw : Layout::nhwc,
                    .black = {black, black, black},
                    .white = {white, white, white}};
  return std::make_shared<const FittedModel>(path, 1, shape);
}

std::shared_ptr<const FittedModel> Lowering::fit(Sketch& sketch,
                                                 const std::vector<std::string>& outputs) {
  return fit(folder.write("sketch.onnx", sketch.finish(outputs)));
}

Trial::Ends Lowering::run(const std::shared_ptr<const LoweredModel>& model,
                          const Trial& trial) const {
  if (!device->is_gpu()) return run_on_cpu(*model, trial);
  const auto memory = std::make_shared<PlainMemory>(device);
#ifdef PENSTOCK_WITH_CUDNN
  if (why_unusable("cudnn").empty()) {
    cudnn::CompiledModel compiled(model, memory);
    compiled.prepare(std::array{static_cast<std::uint32_t>(kGroups * model->group_rows())}, "");
    return compiled.run(trial.input(), {*model, kGroups, *memory, true, true}, kGroups);
  }
#endif
  throw std::runtime_error(why_unusable("cudnn"));
}

std::string Lowering::fault_of(const std::shared_ptr<const LoweredModel>& model) const {
  return lowering::Trials(*model).fault_of([&](const Trial& trial) { return run(model, trial); });
}

std::size_t Lowering::expect_same(Sketch& sketch, const std::vector<std::string>& outputs) {
  const auto fitted = fit(sketch, outputs);
  std::size_t steps = 0;
  for (const bool in_halves : {false, true}) {
    const auto model = std::make_shared<const LoweredModel>(*fitted, in_halves);
    EXPECT_FALSE(model->has_rest()) << model->summary();
    const Trial trial(*model);
    const Trial::Ends got = run(model, trial);
    // cuDNN works on f32 with the digits of f16.
    const bool is_rounded = in_halves || (device->is_gpu() && model->has_layers());
    for (std::size_t end = 0; end < 2; ++end) {
      for (std::size_t cut = 0; cut < model->cuts().size(); ++cut) {
        EXPECT_LT(worst_error(got.at(end).at(cut), trial.expected()[end][cut]),
                  is_rounded ? 6e-3 : 2e-5)
            << "output " << cut << " of group " << end << (in_halves ? " in f16" : " in f32");
      }
    }
    steps = model->network().steps.size();
  }
  return steps;
}

}  // namespace penstock::test
