#include "plugins/models/lowering/operators/layer.hpp"

#include <algorithm>
#include <cmath>

#include "plugins/models/lowering/operators/dense.hpp"

namespace penstock::lowering {
namespace {

using kernels::Op;
using kernels::Term;
using Terms = std::vector<Term>;

/// Groups are joined into dense convolutions of at least so many channels, and into at most so
/// many.
constexpr std::int64_t kLeastJoinedChannels = 64;
constexpr std::int64_t kMostParts = 8;

bool cudnn_has(const Terms& terms) {
  const Op first = terms.front().op;
  if (first == Op::max) return terms.front().number == 0;
  return terms.size() == 1 &&
         (first == Op::silu || first == Op::leak || first == Op::sigmoid || first == Op::tanh);
}

/// What a number times this function of itself is, if it has a name.
std::optional<Op> gated_by(const Node& gate) {
  if (gate.type == "Sigmoid") return Op::silu;
  const bool is_hard_swish = gate.type == "HardSigmoid" && gate.get("beta", 0.5F) == 0.5F &&
                             std::abs(gate.get("alpha", 0.2F) - 1.0F / 6) < 1e-6F;
  return is_hard_swish ? std::optional(Op::hard_swish) : std::nullopt;
}

/// cuDNN fuses nothing into most grouped convolutions, so several groups make one dense one, whose
/// weights are zero between them. Returns how many.
std::int64_t groups_to_join(std::int64_t groups, std::int64_t from_each, std::int64_t to_each) {
  for (std::int64_t joined = 1; joined < groups; ++joined) {
    if (groups % joined == 0 && groups / joined <= kMostParts &&
        joined * from_each >= kLeastJoinedChannels && joined * from_each % kChannelMultiple == 0 &&
        joined * to_each % kChannelMultiple == 0) {
      return joined;
    }
  }
  return groups;
}

}  // namespace

Layer::Layer(Lowerer& lowerer, const Node& node, std::vector<float> weights,
             std::vector<float> biases, Dims dims, int channel_axis)
    : lowerer_(lowerer),
      type_(lowerer.input(node, 0).type),
      weights_(std::move(weights)),
      biases_(std::move(biases)),
      dims_(std::move(dims)),
      channel_axis_(channel_axis),
      nodes_{&node} {
  require(count_of(dims_) > 0, "with an empty result");
  biases_.resize(dims_[channel_axis]);
  while (fuse_scaling()) nodes_.push_back(sole_reader());
}

const Node* Layer::sole_reader() const {
  const auto& readers = lowerer_.readers(nodes_.back()->outputs[0]);
  return readers.size() == 1 ? readers[0] : nullptr;
}

bool Layer::is_joined() const {
  return std::ranges::any_of(lowerer_.readers(nodes_.back()->outputs[0]), [](const Node* reader) {
    return reader && (reader->type == "Concat" || reader->type == "Split");
  });
}

bool Layer::fuse_scaling() {
  const Node* next = sole_reader();
  if (!next || next->inputs.size() < 2) return false;
  const std::size_t own = next->inputs[0] == nodes_.back()->outputs[0] ? 0 : 1;
  for (std::size_t place = 0; place < next->inputs.size(); ++place) {
    const Value* other = lowerer_.find(next->inputs[place]);
    if (place != own && (!other || !other->constant)) return false;
  }
  const std::size_t channels = biases_.size();
  std::vector<float> scales(channels, 1);
  std::vector<float> shifts(channels, 0);
  if (next->type == "BatchNormalization" && channel_axis_ == 1 && next->outputs.size() == 1) {
    std::tie(scales, shifts) = normalization_of(lowerer_, *next);
  } else if ((next->type == "Add" || next->type == "Mul") && lowerer_.opset() >= 7) {
    const Constant& operand = lowerer_.constant(*next, 1 - own);
    Dims by_channel(dims_.size(), 1);
    by_channel[channel_axis_] = dims_[channel_axis_];
    if (broadcast_dims(by_channel, operand.dims) != by_channel) return false;
    std::vector<float>& changed = next->type == "Add" ? shifts : scales;
    changed = operand.floats();
    changed.resize(channels, changed.front());
  } else {
    return false;
  }
  const std::size_t each = weights_.size() / channels;
  for (std::size_t at = 0; at < weights_.size(); ++at) weights_[at] *= scales[at / each];
  for (std::size_t k = 0; k < channels; ++k) biases_[k] = biases_[k] * scales[k] + shifts[k];
  return true;
}

void Layer::fuse_activation(bool in_cudnn) {
  const std::string& name = nodes_.back()->outputs[0];
  std::vector<const Node*> readers = lowerer_.readers(name);
  if (readers.empty() || readers.size() > 2 || std::ranges::count(readers, nullptr) > 0) return;
  std::ranges::sort(readers, {}, &Node::index);
  const Node& first = *readers.front();
  std::optional<Terms> terms;
  if (readers.size() == 1) {
    if (first.inputs[0] == name) terms = terms_of(lowerer_, first);
  } else if (const auto op = gated_by(first);
             op && readers[1]->type == "Mul" &&
             lowerer_.readers(first.outputs[0]) == std::vector{readers[1]}) {
    terms = Terms{{*op}};
  }
  if (!terms || terms->empty() || terms->size() > activation_.terms.size() ||
      (in_cudnn && !cudnn_has(*terms))) {
    return;
  }
  activation_.count = static_cast<int>(terms->size());
  std::ranges::copy(*terms, activation_.terms.begin());
  nodes_.insert(nodes_.end(), readers.begin(), readers.end());
}

/// Of two layers that are added, the later one takes the sum.
void Layer::fuse_residual() {
  const Node* next = sole_reader();
  if (!next || next->type != "Add" || residual_) return;
  const std::string& name = next->inputs[next->inputs[0] == nodes_.back()->outputs[0] ? 1 : 0];
  const Value* other = lowerer_.find(name);
  if (!other || other->constant || other->dims != dims_) return;
  if (const auto pixels = as_pixels(lowerer_.view(name))) {
    residual_ = lowerer_.builder.convolvable(*pixels, lowerer_.in_halves());
  }
  // A picture is padded otherwise.
  if (residual_ && residual_->dims[1] % kChannelMultiple != 0) residual_.reset();
  if (residual_) nodes_.push_back(next);
}

std::optional<View> Layer::as_pixels(const View& view) const {
  if (channel_axis_ + 1 < std::ssize(dims_)) return view.reshaped(as_pictures(dims_));
  const auto lines = view.reshaped({1, 1, count_of(dims_) / dims_.back(), dims_.back()});
  return lines ? std::optional(lines->transposed({0, 3, 1, 2})) : std::nullopt;
}

void Layer::finish(const View& to) {
  const bool is_of_lines = channel_axis_ + 1 == std::ssize(dims_);
  const View result = *(is_of_lines ? to.transposed({0, 2, 3, 1}) : to).reshaped(dims_);
  for (const Node* node : nodes_) lowerer_.fuse(*node, type_, dims_);
  lowerer_.find(nodes_.back()->outputs[0])->view = result;
}

void Layer::convolve(const View& from, std::int64_t channels, std::int64_t groups,
                     const std::array<kernels::Slide, 2>& slides) {
  fuse_residual();
  const bool adds_first = residual_.has_value();
  fuse_activation(true);
  fuse_residual();

  Builder& builder = lowerer_.builder;
  const bool is_half = lowerer_.in_halves();
  const auto [y, x] = slides;
  const std::int64_t outputs = std::ssize(biases_);
  const View to = builder.add_pixels({from.dims[0], outputs, y.to_length, x.to_length}, is_half);
  const View padded = builder.convolvable(to, is_half).value();
  const std::int64_t from_each = channels / groups;
  const std::int64_t to_each = outputs / groups;
  const std::int64_t joined = groups_to_join(groups, from_each, to_each);
  const std::int64_t parts = groups / joined;
  const std::int64_t from_width = from.dims[1] / parts;
  const std::int64_t to_width = padded.dims[1] / parts;
  const std::int64_t taps = std::int64_t{y.size} * x.size;
  biases_.resize(padded.dims[1]);
  for (std::int64_t part = 0; part < parts; ++part) {
    std::vector<float> weights(to_width * taps * from_width);
    const float* given = &weights_[part * joined * to_each * from_each * taps];
    for (std::int64_t output = 0; output < joined * to_each; ++output) {
      float* first = &weights[output * taps * from_width + output / to_each * from_each];
      for (std::int64_t at = 0; at < from_each * taps; ++at) {
        first[at % taps * from_width + at / taps] = *given++;
      }
    }
    const std::int64_t start = part * to_width;
    const auto biases = std::span(biases_).subspan(start, to_width);
    Dense dense{from.sliced(1, part * from_width, from_width),
                padded.sliced(1, start, to_width),
                x,
                std::move(weights),
                {biases.begin(), biases.end()}};
    if (!residual_ && !is_joined()) dense.widen_pixels();
    Step step{dense.to,
              {dense.from, builder.add_constant(dense.weights, is_half),
               builder.add_constant(dense.biases, is_half)},
              kernels::ConvolveArgs{.images = static_cast<int>(from.dims[0]),
                                    .from_channels = static_cast<int>(dense.from.dims[1]),
                                    .to_channels = static_cast<int>(dense.to.dims[1]),
                                    .x = dense.x,
                                    .y = y,
                                    .activation = activation_,
                                    .adds_before_activation = adds_first}};
    if (residual_) step.from.push_back(residual_->sliced(1, start, to_width));
    builder.emit(std::move(step));
  }
  finish(to);
}

void Layer::convolve_within_channels(const View& from,
                                     const std::array<kernels::Slide, 2>& slides) {
  fuse_activation(false);
  Builder& builder = lowerer_.builder;
  const auto [y, x] = slides;
  const std::int64_t channels = from.dims[1];
  const View to =
      builder.add_pixels({from.dims[0], channels, y.to_length, x.to_length}, lowerer_.in_halves());
  const std::int64_t width = round_up(channels, kChannelMultiple);
  weights_.resize(width * y.size * x.size);
  const View weights = builder.add_constant(weights_, {1, width, y.size, x.size}, kChannelsLast,
                                            builder.buffer_of(from).is_half);
  builder.emit({to,
                {from, weights, builder.add_constant(biases_)},
                kernels::WindowArgs{.kind = kernels::WindowArgs::Kind::weighted,
                                    .images = static_cast<int>(from.dims[0]),
                                    .channels = static_cast<int>(channels),
                                    .x = x,
                                    .y = y,
                                    .pads = true,
                                    .activation = activation_}});
  finish(to);
}

}  // namespace penstock::lowering
