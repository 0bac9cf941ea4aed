// A stage in a shared library: it turns a grey picture into the strength of its edges.

#include <algorithm>
#include <cmath>

#include "pipeline/api/plugin.hpp"

using namespace penstock;  // NOLINT(google-build-using-namespace)

namespace {

/// All that varies from item to item, since one launch is replayed for every job.
struct Entry {
  const std::byte* in;
  std::byte* out;
  float gain;
};

struct Local : SourceLocal {
  float gain = 1;
};

/// Sobel's gradient at pixel `i`, with the border repeated. A kernel may call what is constexpr.
constexpr void sobel(const auto& item, int width, int height, int i) {
  const auto at = [&](int dx, int dy) {
    const int y = std::clamp(i / width + dy, 0, height - 1);
    return static_cast<float>(item.in[y * width + std::clamp(i % width + dx, 0, width - 1)]);
  };
  const float x = at(1, -1) + 2 * at(1, 0) + at(1, 1) - at(-1, -1) - 2 * at(-1, 0) - at(-1, 1);
  const float y = at(-1, 1) + 2 * at(0, 1) + at(1, 1) - at(-1, -1) - 2 * at(0, -1) - at(1, -1);
  item.out[i] = std::byte(static_cast<int>(std::min(item.gain * std::sqrt(x * x + y * y), 255.0F)));
}

#ifdef __CUDACC__
__global__ void kernel(const Entry* items, const std::uint32_t* count, int width, int height) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (blockIdx.y < *count && i < width * height) sobel(items[blockIdx.y], width, height, i);
}
#endif

struct Edges final : DeviceStage {
  explicit Edges(Shape input) : shape(std::move(input)) {
    if (shape.color != Color::gray || shape.dtype != Dtype::u8) {
      throw std::invalid_argument("edges takes a gray u8 picture, not " + describe(shape));
    }
  }

  Shape output() const override { return shape; }

  Needs needs() const override {
    return {.entry_bytes = sizeof(Entry), .output_bytes = shape.picture_bytes()};
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    auto local = std::make_unique<Local>();
    local->gain = static_cast<float>(context.params["gain"].real());
    return local;
  }

  void prepare(Work& work) const noexcept override {
    new (work.entry) Entry{work.inputs[0], work.output, static_cast<Local*>(work.local)->gain};
  }

  void enqueue(const Launch& launch) const override {
    const auto* items = static_cast<const Entry*>(launch.entries);
    const int width = static_cast<int>(shape.width), height = static_cast<int>(shape.height);
#ifdef __CUDACC__
    if (cudaStream_t stream = launch.cuda_stream()) {
      const dim3 grid((width * height + 255) / 256, launch.max_items);
      kernel<<<grid, 256, 0, stream>>>(items, launch.count, width, height);
      // This library has a CUDA runtime of its own, whose errors the service does not see.
      if (const auto error = cudaGetLastError()) throw std::runtime_error(cudaGetErrorName(error));
      return;
    }
#endif
    if (launch.cuda_stream()) throw std::runtime_error("it was built without nvcc");
    launch.run_on_cpu([=, count = launch.count] {
      for (const Entry& item : std::span(items, *count)) {
        for (int i = 0; i < width * height; ++i) sobel(item, width, height, i);
      }
    });
  }

  Shape shape;
};

}  // namespace

PENSTOCK_PLUGIN(registry) {
  registry.add(StageType{
      .name = "edges",
      .help = "Gives the strength of a grey picture's edges.",
      .params = {Param::real("gain", "Multiplies it.").preset(0.25).range(0, 100).per_source()},
      .takes = {Kind::picture},
      .gives = Kind::picture,
      .make = [](const Setting&, auto inputs) { return std::make_unique<Edges>(inputs[0]); }});
}
