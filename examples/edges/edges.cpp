// A stage in a shared library: it turns a grey picture into the strength of its edges.

#include <algorithm>
#include <cmath>
#include <new>

#include "pipeline/api/plugin.hpp"

namespace {

using namespace penstock;  // NOLINT(google-build-using-namespace)

/// All that varies from item to item, since one launch is replayed for every job.
struct Entry {
  const std::uint8_t* in;
  std::uint8_t* out;
  float gain;
};

struct Local : SourceLocal {
  float gain = 1;
};

/// Sobel's gradient, with the border repeated.
std::uint8_t edge_at(const Entry& item, int width, int height, int x, int y) {
  const auto at = [&](int dx, int dy) -> int {
    return item.in[std::clamp(y + dy, 0, height - 1) * width + std::clamp(x + dx, 0, width - 1)];
  };
  const int across = at(1, -1) + 2 * at(1, 0) + at(1, 1) - at(-1, -1) - 2 * at(-1, 0) - at(-1, 1);
  const int down = at(-1, 1) + 2 * at(0, 1) + at(1, 1) - at(-1, -1) - 2 * at(0, -1) - at(1, -1);
  const float strength = std::sqrt(static_cast<float>(across * across + down * down));
  return static_cast<std::uint8_t>(std::min(item.gain * strength, 255.0F));
}

class Edges final : public DeviceStage {
 public:
  explicit Edges(Shape input) : shape_(std::move(input)) {
    if (shape_.color != Color::gray || shape_.dtype != Dtype::u8) {
      throw std::invalid_argument("edges takes a gray u8 picture, not " + describe(shape_));
    }
  }

  Shape output() const override { return shape_; }

  Needs needs() const override {
    return {.entry_bytes = sizeof(Entry), .output_bytes = shape_.picture_bytes()};
  }

  void check_device(bool is_gpu) const override {
    if (is_gpu) throw std::runtime_error("it has no CUDA kernel; set device = \"cpu\"");
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    auto local = std::make_unique<Local>();
    local->gain = static_cast<float>(context.params["gain"].real());
    return local;
  }

  void prepare(Work& work) const noexcept override {
    new (work.entry) Entry{.in = reinterpret_cast<const std::uint8_t*>(work.inputs[0]),
                           .out = reinterpret_cast<std::uint8_t*>(work.output),
                           .gain = static_cast<const Local&>(*work.local).gain};
  }

  void enqueue(const Launch& launch) const override {
    launch.run_on_cpu([items = static_cast<const Entry*>(launch.entries), count = launch.count,
                       width = static_cast<int>(shape_.width),
                       height = static_cast<int>(shape_.height)] {
      for (const Entry& item : std::span(items, *count)) {
        for (int i = 0; i < width * height; ++i) {
          item.out[i] = edge_at(item, width, height, i % width, i / width);
        }
      }
    });
  }

 private:
  Shape shape_;
};

}  // namespace

PENSTOCK_PLUGIN(registry) {
  registry.add(StageType{
      .name = "edges",
      .help = "Gives the strength of a grey picture's edges.",
      .params = {Param::real("gain", "Multiplies it.").preset(0.25).range(0, 100).per_source()},
      .takes = {Kind::picture},
      .gives = Kind::picture,
      .make = [](const Setting& /*params*/, std::span<const Shape> inputs) {
        return std::make_unique<Edges>(inputs.front());
      }});
}
