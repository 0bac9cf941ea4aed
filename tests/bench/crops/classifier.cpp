#include "tests/bench/crops/classifier.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "tests/bench/harness/seeded_network.hpp"

namespace penstock::bench {
namespace {

constexpr std::int64_t kClasses = 1000;
constexpr float kQuietLogit = -6;
/// The first classes each stand for a band of red less green.
constexpr int kBands = 16;
constexpr double kBandWidth = 0.04;
constexpr double kSharpness = 2;
/// A level and a half of a pixel, for the rounding of frames and of f16.
constexpr double kScoreTolerance = 0.006;

double middle_of(int band) {
  return (band - (kBands - 1) / 2.0) * kBandWidth;
}

/// A band's logit is linear in the colour, and is the largest where its middle is the nearest.
struct BandLogit {
  explicit BandLogit(int band)
      : weights{2 * kSharpness * middle_of(band), -2 * kSharpness * middle_of(band), 1},
        bias(-kSharpness * middle_of(band) * middle_of(band)) {}

  double of(const Rgb& mean) const {
    return weights[0] * mean[0] + weights[1] * mean[1] + weights[2] * mean[2] + bias;
  }

  Rgb weights;
  double bias;
};

/// Batch normalisation is folded into the convolutions, as an export has it.
class Classifier : SeededNetwork {
 public:
  explicit Classifier(bool in_halves) : SeededNetwork(kClassifierSide, in_halves) {}

  std::string write() {
    Map map = rectified(layer(picture_, 64, 7, 2));
    map.name =
        onnx_.node("MaxPool", {map.name},
                   {{"kernel_shape", Dims(2, 3)}, {"pads", Dims(4, 1)}, {"strides", Dims(2, 2)}});
    map.side /= 2;
    for (const std::int64_t channels : {64, 128, 256, 512}) {
      map = block(block(map, channels), channels);
    }
    const std::string logits = head(map);
    return onnx_.finish({onnx_.node("Add", {logits, known_answers()})}, {kClasses});
  }

 private:
  /// With this gain and bias, values neither die away nor outgrow f16.
  Map layer(const Map& in, std::int64_t channels, std::int64_t size, std::int64_t stride) {
    return seeded(in, channels, size, stride, 1.1F, 0.1F);
  }

  Map rectified(Map map) {
    map.name = onnx_.node("Relu", {map.name});
    return map;
  }

  Map block(const Map& in, std::int64_t channels) {
    const bool widens = channels != in.channels;
    Map out = layer(rectified(layer(in, channels, 3, widens ? 2 : 1)), channels, 3, 1);
    const Map shortcut = widens ? layer(in, channels, 1, 2) : in;
    out.name = onnx_.node("Add", {out.name, shortcut.name});
    return rectified(out);
  }

  /// A fully connected layer on the mean of each channel.
  std::string logits_of(const Map& in, const std::vector<float>& weights,
                        const std::vector<float>& biases) {
    const std::string means = onnx_.node("Flatten", {onnx_.node("GlobalAveragePool", {in.name})});
    return onnx_.node(
        "Gemm",
        {means, onnx_.numbers({kClasses, in.channels}, weights), onnx_.numbers({kClasses}, biases)},
        {{"transB", 1}});
  }

  /// It leaves the bands to the branch, and keeps the other classes far below them.
  std::string head(const Map& in) {
    std::vector<float> weights = draw_weights(kClasses, in.channels, 0.05F);
    std::vector<float> biases(kClasses, kQuietLogit);
    std::fill_n(weights.begin(), kBands * in.channels, 0.0F);
    std::fill_n(biases.begin(), kBands, 0.0F);
    return logits_of(in, weights, biases);
  }

  std::string known_answers() {
    std::vector<float> weights(kClasses * 3);
    std::vector<float> biases(kClasses);
    for (int band = 0; band < kBands; ++band) {
      const BandLogit logit(band);
      std::ranges::copy(logit.weights, weights.begin() + std::ptrdiff_t{3} * band);
      biases[band] = static_cast<float>(logit.bias);
    }
    // The mean is taken in two steps, so that no sum is long.
    const Dims cell(2, 8);
    const Map cells{
        onnx_.node("AveragePool", {picture_.name}, {{"kernel_shape", cell}, {"strides", cell}}), 3,
        picture_.side / cell[0]};
    return logits_of(cells, weights, biases);
  }
};

}  // namespace

std::string make_classifier(bool in_halves) {
  return Classifier(in_halves).write();
}

bool is_answer_for(Value answer, const Rgb& mean) {
  const std::string_view label = answer["label"].text();
  int band = kBands;
  std::from_chars(label.data(), label.data() + label.size(), band);
  // Near the edge between two bands, rounding may choose either.
  return band < kBands && std::abs(mean[0] - mean[1] - middle_of(band)) < kBandWidth &&
         std::abs(answer["score"].number() - BandLogit(band).of(mean)) < kScoreTolerance;
}

}  // namespace penstock::bench
