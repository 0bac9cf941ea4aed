// These twins are for checking a lowering where there is no GPU. Models on the CPU device run in
// ONNX Runtime.

#include <vector>

#include "kernels/network/steps.hpp"

namespace penstock::kernels {
namespace {

template <class Work>
void for_each(const Groups& groups, int count, Work work) {
  for (int group = 0; groups.has(group); ++group) {
    for (int index = 0; index < count; ++index) work(group, index);
  }
}

/// What one output pixel sees, in the order of the weights.
void read_patch(const ConvolveArgs& args, int group, const Place& pixel,
                std::vector<float>& patch) {
  auto at = patch.begin();
  for (int y = 0; y < args.y.size; ++y) {
    for (int x = 0; x < args.x.size; ++x) {
      const int from_x = pixel[1] * args.x.stride - args.x.pad_before + x * args.x.dilation;
      const int from_y = pixel[2] * args.y.stride - args.y.pad_before + y * args.y.dilation;
      const bool is_inside =
          from_x >= 0 && from_x < args.x.from_length && from_y >= 0 && from_y < args.y.from_length;
      const std::int64_t offset = offset_of(args.from, group, {0, from_x, from_y, pixel[3]});
      for (int channel = 0; channel < args.from_channels; ++channel) {
        *at++ = is_inside ? load_one(args.from, offset + channel) : 0;
      }
    }
  }
}

}  // namespace

void map_cpu(const MapArgs& args) {
  for_each(args.groups, args.extent.count(),
           [&](int group, int index) { map_run(args, group, index); });
}

void window_cpu(const WindowArgs& args) {
  choose_window(args, [&]<WindowArgs::Kind kKind, class T>() {
    for_each(args.groups, extent_of(args).count(),
             [&](int group, int index) { window_run<kKind, T>(args, group, index); });
  });
}

void line_cpu(const LineArgs& args) {
  for_each(args.groups, args.extent.count(),
           [&](int group, int index) { work_on_line<1>(args, group, index, 0); });
}

void product_cpu(const ProductArgs& args) {
  for_each(args.groups, args.extent.count(), [&](int group, int index) {
    auto at = [&, place = args.extent.place_of(index)](const Array& array, int row,
                                                       int column) mutable {
      place[ProductArgs::kRowAxis] = row;
      place[ProductArgs::kColumnAxis] = column;
      return offset_of(array, group, place);
    };
    for (int cell = 0; cell < args.rows * args.columns; ++cell) {
      const int row = cell / args.columns;
      const int column = cell % args.columns;
      float sum = 0;
      for (int k = 0; k < args.depth; ++k) {
        sum += load_one(args.left, at(args.left, row, k)) *
               load_one(args.right, at(args.right, k, column));
      }
      store(run_of(sum), args.to, at(args.to, row, column), 1, 1);
    }
  });
}

void convolve_cpu(const ConvolveArgs& args) {
  std::vector<float> patch(std::size_t{1} * args.y.size * args.x.size * args.from_channels);
  // By tap and then by output channel, so that the sums go side by side.
  std::vector<float> weights(patch.size() * args.to_channels);
  for (std::size_t at = 0; at < weights.size(); ++at) {
    weights[at % patch.size() * args.to_channels + at / patch.size()] = load_one(args.weights, at);
  }
  std::vector<float> sums(args.to_channels);
  const Extent pixels{4, {1, args.x.to_length, args.y.to_length, args.images}};
  for_each(args.groups, pixels.count(), [&](int group, int index) {
    Place place = pixels.place_of(index);
    read_patch(args, group, place, patch);
    std::ranges::fill(sums, 0.0F);
    for (const float* weight = weights.data(); const float value : patch) {
      for (float& sum : sums) sum += value * *weight++;
    }
    for (; place[0] < args.to_channels; place[0] += kRun) {
      Run run = load(args.biases, place[0], 1, kRun);
      apply(Op::add, run, load_as(&sums[place[0]], 1, kRun));
      if (!args.adds_before_activation) activate(args.activation, run);
      if (args.residual.data) {
        apply(Op::add, run, load(args.residual, offset_of(args.residual, group, place), 1, kRun));
      }
      if (args.adds_before_activation) activate(args.activation, run);
      store(run, args.to, offset_of(args.to, group, place), 1, kRun);
    }
  });
}

}  // namespace penstock::kernels
