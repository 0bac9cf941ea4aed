#include "tests/bench/detect/detector.hpp"

#include <algorithm>
#include <numeric>

#include "tests/bench/harness/seeded_network.hpp"

namespace penstock::bench {
namespace {

using Ints = Dims;

constexpr std::int64_t kClasses = 80;
constexpr std::int64_t kBins = 16;  ///< Of the distance from a cell to each edge of its box.
/// The known answers are on the level with this many cells a side.
constexpr std::int64_t kMarkedCells = 40;
constexpr float kQuietLogit = -6;

class Detector : SeededNetwork {
 public:
  Detector(int side, bool in_halves, FixedSize size)
      : SeededNetwork(side, in_halves),
        fixed_cells_(size == FixedSize::half ? 2 * kMarkedCells : kMarkedCells) {}

  std::string write() {
    const Map stem = stage(layer(layer(picture_, 16, 3, 2), 32, 3, 2), 32, 1, true);
    const Map fine = stage(layer(stem, 64, 3, 2), 64, 2, true);
    const Map middle = stage(layer(fine, 128, 3, 2), 128, 2, true);
    const Map coarse = pyramid(stage(layer(middle, 256, 3, 2), 256, 1, true));
    const Map down = stage(join({doubled(coarse), middle}), 128, 1, false);
    const Map small = stage(join({doubled(down), fine}), 64, 1, false);
    const Map medium = stage(join({layer(small, 64, 3, 2), down}), 128, 1, false);
    const Map large = stage(join({layer(medium, 128, 3, 2), coarse}), 256, 1, false);
    return head({small, medium, large});
  }

 private:
  /// With this gain and bias, values neither die away nor outgrow f16.
  Map layer(const Map& in, std::int64_t channels, std::int64_t size, std::int64_t stride = 1) {
    Map out = seeded(in, channels, size, stride, 1.1F, 0.4F);
    out.name = onnx_.node("Mul", {out.name, onnx_.node("Sigmoid", {out.name})});
    return out;
  }

  Map join(const std::vector<Map>& parts) {
    Map all{"", 0, parts.front().side};
    std::vector<std::string> names;
    for (const Map& part : parts) {
      names.push_back(part.name);
      all.channels += part.channels;
    }
    all.name = onnx_.node("Concat", names, {{"axis", 1}});
    return all;
  }

  Map stage(const Map& in, std::int64_t channels, int blocks, bool has_shortcuts) {
    const std::int64_t half = channels / 2;
    std::vector<Map> parts;
    for (const std::string& name : onnx_.split(layer(in, channels, 1).name, {half, half})) {
      parts.push_back({name, half, in.side});
    }
    for (int block = 0; block < blocks; ++block) {
      Map next = layer(layer(parts.back(), half, 3), half, 3);
      if (has_shortcuts) next.name = onnx_.node("Add", {parts.back().name, next.name});
      parts.push_back(next);
    }
    return layer(join(parts), channels, 1);
  }

  Map pyramid(const Map& in) {
    std::vector<Map> parts{layer(in, in.channels / 2, 1)};
    for (int pool = 0; pool < 3; ++pool) {
      Map next = parts.back();
      next.name =
          onnx_.node("MaxPool", {next.name}, {{"kernel_shape", Ints(2, 5)}, {"pads", Ints(4, 2)}});
      parts.push_back(next);
    }
    return layer(join(parts), in.channels, 1);
  }

  Map doubled(const Map& in) {
    return {onnx_.node("Resize", {in.name, "", onnx_.floats({1, 1, 2, 2})}), in.channels,
            2 * in.side};
  }

  std::string add_bright(const std::string& logits) {
    const Ints cell(2, picture_.side / kMarkedCells);
    const Map means{
        onnx_.node("AveragePool", {picture_.name}, {{"kernel_shape", cell}, {"strides", cell}}), 3,
        kMarkedCells};
    // Class 0 passes a half where the mean is over 0.7.
    std::vector<float> weights(kClasses * 3);
    std::vector<float> biases(kClasses);
    std::fill_n(weights.begin(), 3, 40.0F / 3);
    biases[0] = -28 - kQuietLogit;
    const Map bright = convolve(means, kClasses, 1, 1, weights, biases);
    return onnx_.node("Add", {logits, bright.name});
  }

  /// Three by three candidates each, in the part of a square that a 16:9 picture fills.
  std::string add_fixed(const std::string& logits) {
    const std::size_t cells = fixed_cells_;
    const std::size_t step = cells / kMarkedCells;
    std::vector<float> fixed(kClasses * cells * cells);
    for (std::size_t label = 1; label <= kFixedObjects; ++label) {
      for (std::size_t at = 0; at < 9; ++at) {
        const std::size_t x = step * (2 * label - 2) + at % 3;
        const std::size_t y = step * (12 + 4 * (label % 4)) + at / 3;
        fixed[(label * cells + y) * cells + x] = 2 - kQuietLogit;
      }
    }
    return onnx_.node("Add",
                      {logits, onnx_.numbers({kClasses, fixed_cells_, fixed_cells_}, fixed)});
  }

  std::string head(const std::vector<Map>& levels) {
    std::vector<std::string> rows;
    std::vector<float> centres;
    std::vector<float> centres_y;
    std::vector<float> strides;
    for (const Map& level : levels) {
      const auto branch = [&](std::int64_t channels, float bias) {
        return seeded(layer(layer(level, channels, 3), channels, 3), channels, 1, 1, 0.05F, bias);
      };
      const Map edges = branch(4 * kBins, 0);
      Map logits = branch(kClasses, kQuietLogit);
      if (level.side == kMarkedCells) logits.name = add_bright(logits.name);
      if (level.side == fixed_cells_) logits.name = add_fixed(logits.name);
      const Map both = join({edges, logits});
      rows.push_back(onnx_.node("Reshape", {both.name, onnx_.ints({0, both.channels, -1})}));
      for (std::int64_t y = 0; y < level.side; ++y) {
        for (std::int64_t x = 0; x < level.side; ++x) {
          centres.push_back(static_cast<float>(x) + 0.5F);
          centres_y.push_back(static_cast<float>(y) + 0.5F);
          strides.push_back(static_cast<float>(picture_.side) / static_cast<float>(level.side));
        }
      }
    }
    centres.insert(centres.end(), centres_y.begin(), centres_y.end());
    const auto count = std::ssize(strides);
    const auto parts =
        onnx_.split(onnx_.node("Concat", rows, {{"axis", 2}}), {4 * kBins, kClasses});
    const std::string boxes = onnx_.node(
        "Mul",
        {boxes_of(parts[0], onnx_.numbers({2, count}, centres)), onnx_.numbers({count}, strides)});
    return onnx_.finish(
        {onnx_.node("Concat", {boxes, onnx_.node("Sigmoid", {parts[1]})}, {{"axis", 1}})},
        {4 + kClasses, count});
  }

  /// Centre and size in cells, from the odds of each distance.
  std::string boxes_of(const std::string& logits, const std::string& centres) {
    const std::string by_edge = onnx_.node("Reshape", {logits, onnx_.ints({0, 4, kBins, -1})});
    const std::string odds =
        onnx_.node("Softmax", {onnx_.node("Transpose", {by_edge}, {{"perm", Ints{0, 2, 1, 3}}})},
                   {{"axis", 1}});
    std::vector<float> distances(kBins);
    std::iota(distances.begin(), distances.end(), 0.0F);
    const std::string means = convolve({odds, kBins, 1}, 1, 1, 1, distances, {0}).name;
    const auto sides = onnx_.split(onnx_.node("Reshape", {means, onnx_.ints({0, 4, -1})}), {2, 2});
    const std::string first = onnx_.node("Sub", {centres, sides[0]});
    const std::string last = onnx_.node("Add", {centres, sides[1]});
    const std::string half = onnx_.numbers({1}, std::vector{0.5F});
    return onnx_.node("Concat",
                      {onnx_.node("Mul", {onnx_.node("Add", {first, last}), half}),
                       onnx_.node("Sub", {last, first})},
                      {{"axis", 1}});
  }

  const std::int64_t fixed_cells_;  ///< A side of the level that has the fixed objects.
};

}  // namespace

std::string make_detector(int side, bool in_halves, FixedSize size) {
  return Detector(side, in_halves, size).write();
}

}  // namespace penstock::bench
