#include "plugins/models/cudnn/library.hpp"

#define NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
#include <cudnn_frontend.h>
#include <dlfcn.h>

#include "plugins/models/onnx/dims.hpp"

void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace penstock::cudnn {
namespace {

namespace fe = cudnn_frontend;
using kernels::Array;
using kernels::ConvolveArgs;
using kernels::Op;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;

enum Uid : std::uint8_t { from = 1, weights, biases, residual, to };

/// For each image. A plan that needs more is seldom faster, and each lane would hold it.
constexpr std::int64_t kMostWorkspaceBytes = std::int64_t{4} << 20;
/// The number of a plan that was read back.
constexpr std::int64_t kSavedPlan = -1;

void check(fe::error_t status, const char* doing) {
  if (status.is_good()) return;
  const std::string message = status.get_message();
  throw ModelError(
      concat("cuDNN failed while ", doing, ": ", message.substr(0, message.find('\n'))));
}

std::string probe() {
  const std::string major = std::to_string(CUDART_VERSION / 1000);
  const std::string cudnn =
      concat("install cuDNN 9, which is libcudnn9-cuda-", major, ", or run scripts/fetch-cudnn");
  const std::string toolkit = "install the CUDA Toolkit's, or add its folder to LD_LIBRARY_PATH";
  for (const auto& [name, advice] :
       {std::pair<std::string, std::string>("libcuda.so.1", "it comes with NVIDIA's driver"),
        {"libcudart.so." + major, toolkit},
        {"libnvrtc.so." + major, toolkit},
        {"libcudnn.so.9", cudnn}}) {
    fe::cudnn_dlhandle = dlopen(name.c_str(), RTLD_NOW);
    if (!fe::cudnn_dlhandle) return concat(name, " cannot be loaded; ", advice);
  }
  return "";
}

std::int64_t images_of(const ConvolveArgs& args) {
  return std::int64_t{args.images} * args.groups.most;
}

/// The sizes, and then the steps, of [image, channel, y, x].
std::pair<Dims, Dims> pixels_of(const ConvolveArgs& args, const Array& array, bool is_input) {
  const std::int64_t channels = is_input ? args.from_channels : args.to_channels;
  const std::int64_t width = is_input ? args.x.from_length : args.x.to_length;
  const std::int64_t height = is_input ? args.y.from_length : args.y.to_length;
  const std::int64_t image = args.images > 1 ? array.steps[3] : array.group_step;
  const std::int64_t pixel = width > 1 ? array.steps[1] : height > 1 ? array.steps[2] : image;
  return {{images_of(args), channels, height, width},
          {images_of(args) > 1 ? image : height * width * pixel, 1, width * pixel, pixel}};
}

fe::graph::Pointwise_attributes activation_of(const kernels::Activations& activation) {
  using Mode = fe::PointwiseMode_t;
  const auto [op, number, unused] = activation.terms[0];
  fe::graph::Pointwise_attributes attributes;
  attributes.set_mode(op == Op::silu      ? Mode::SWISH_FWD
                      : op == Op::sigmoid ? Mode::SIGMOID_FWD
                      : op == Op::tanh    ? Mode::TANH_FWD
                                          : Mode::RELU_FWD);
  if (op == Op::silu) attributes.set_swish_beta(1);
  if (op == Op::leak) attributes.set_relu_lower_clip_slope(number);
  if (activation.count > 1) attributes.set_relu_upper_clip(activation.terms[1].number);
  return attributes;
}

void describe(fe::graph::Graph& graph, const ConvolveArgs& args) {
  const fe::DataType_t type = args.to.is_half ? fe::DataType_t::HALF : fe::DataType_t::FLOAT;
  graph.set_io_data_type(type)
      .set_intermediate_data_type(fe::DataType_t::FLOAT)
      .set_compute_data_type(fe::DataType_t::FLOAT);
  const auto tensor = [&](Uid uid, const std::pair<Dims, Dims>& layout) {
    return graph.tensor(fe::graph::Tensor_attributes()
                            .set_uid(uid)
                            .set_dim(layout.first)
                            .set_stride(layout.second));
  };
  const auto add = [&](const Tensor& a, const Tensor& b) {
    return graph.pointwise(a, b,
                           fe::graph::Pointwise_attributes().set_mode(fe::PointwiseMode_t::ADD));
  };
  const std::int64_t in = args.from_channels;
  const std::int64_t out = args.to_channels;
  const auto& [x, y] = std::tie(args.x, args.y);
  Tensor result = graph.conv_fprop(
      tensor(from, pixels_of(args, args.from, true)),
      tensor(weights, {{out, in, y.size, x.size}, {in * y.size * x.size, 1, in * x.size, in}}),
      fe::graph::Conv_fprop_attributes()
          .set_pre_padding({y.pad_before, x.pad_before})
          .set_post_padding({y.pad_after, x.pad_after})
          .set_stride({y.stride, x.stride})
          .set_dilation({y.dilation, x.dilation}));
  result = add(result, tensor(biases, {{1, out, 1, 1}, {out, 1, out, out}}));
  const auto add_residual = [&] {
    if (args.residual.data)
      result = add(result, tensor(residual, pixels_of(args, args.residual, false)));
  };
  if (args.adds_before_activation) add_residual();
  if (args.activation.count > 0) result = graph.pointwise(result, activation_of(args.activation));
  if (!args.adds_before_activation) add_residual();
  const auto [dims, steps] = pixels_of(args, args.to, false);
  result->set_output(true).set_uid(to).set_dim(dims).set_stride(steps).set_data_type(type);
}

}  // namespace

const std::string& why_unusable() {
  static const std::string why = probe();
  return why;
}

std::string version() {
  const std::size_t number = fe::detail::get_backend_version();
  return concat(number / 10000, '.', number / 100 % 100, '.', number % 100);
}

Handle make_handle(CUstream_st* stream) {
  cudnnHandle_t made = nullptr;
  if (const cudnnStatus_t status = fe::detail::create_handle(&made)) {
    throw ModelError(concat("cuDNN does not start: ", fe::detail::get_error_string(status)));
  }
  Handle handle(made, [](cudnnHandle_t own) { fe::detail::destroy_handle(own); });
  if (fe::detail::set_stream(made, stream)) throw ModelError("cuDNN does not take a stream");
  return handle;
}

std::string signature_of(const ConvolveArgs& args) {
  std::string text = args.to.is_half ? "f16" : "f32";
  for (const Array* array : {&args.from, &args.to, &args.residual}) {
    if (!array->data) continue;
    const auto [dims, steps] = pixels_of(args, *array, array == &args.from);
    text += concat(' ', penstock::describe(dims), penstock::describe(steps));
  }
  for (const kernels::Slide& slide : {args.y, args.x}) {
    text += penstock::describe(
        {slide.size, slide.stride, slide.dilation, slide.pad_before, slide.pad_after});
  }
  for (const kernels::Term& term : std::span(args.activation.terms).first(args.activation.count)) {
    text += concat(' ', static_cast<int>(term.op), ':', std::hexfloat, term.number);
  }
  return text + (args.adds_before_activation ? " adds first" : "");
}

struct Plans::Graph : fe::graph::Graph {};

Plans::Plans(const Handle& handle, const ConvolveArgs& args) : graph_(std::make_shared<Graph>()) {
  describe(*graph_, args);
  check(graph_->validate(), "checking a layer");
  check(graph_->build_operation_graph(handle.get()), "describing a layer");
  check(graph_->create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}),
        "looking for a layer's plans");
  graph_->deselect_workspace_greater_than(kMostWorkspaceBytes * images_of(args));
  check(graph_->check_support(), "looking for a layer's plans");
}

Plans::Plans(const Handle& handle, const std::vector<std::uint8_t>& saved)
    : graph_(std::make_shared<Graph>()), built_{kSavedPlan} {
  // Its owner keeps it for as long as any graph that it was captured in.
  graph_->set_cuda_graph_retention(fe::CudaGraphRetention_t::NONE);
  check(graph_->deserialize(handle.get(), saved, false, false), "reading a plan");
}

bool Plans::build_next() {
  while (next_ < graph_->get_execution_plan_count()) {
    if (graph_->build_plan_at_index(next_++).is_bad()) continue;
    built_.push_back(next_ - 1);
    return true;
  }
  return false;
}

std::size_t Plans::workspace_bytes(std::size_t plan) const {
  return built_.at(plan) == kSavedPlan ? graph_->get_workspace_size()
                                       : graph_->get_workspace_size_plan_at_index(built_[plan]);
}

void Plans::enqueue(const Handle& handle, const ConvolveArgs& args, std::byte* workspace,
                    std::size_t plan) const {
  std::unordered_map<std::int64_t, void*> tensors{{from, args.from.data},
                                                  {weights, args.weights.data},
                                                  {biases, args.biases.data},
                                                  {to, args.to.data}};
  if (args.residual.data) tensors[residual] = args.residual.data;
  check(built_.at(plan) == kSavedPlan
            ? graph_->execute(handle.get(), tensors, workspace)
            : graph_->execute_plan_at_index(handle.get(), tensors, workspace, built_[plan]),
        "running a layer");
}

std::vector<std::uint8_t> Plans::save(std::size_t plan) {
  // It saves the one that was built last, and building one again costs nothing.
  check(graph_->build_plan_at_index(built_.at(plan)), "choosing a plan");
  std::vector<std::uint8_t> saved;
  check(graph_->serialize(saved, false), "saving a plan");
  return saved;
}

}  // namespace penstock::cudnn
