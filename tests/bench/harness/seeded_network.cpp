#include "tests/bench/harness/seeded_network.hpp"

#include <cmath>

namespace penstock::bench {

SeededNetwork::SeededNetwork(int side, bool in_halves)
    : onnx_(in_halves), picture_{onnx_.input({3, side, side}), 3, side} {}

SeededNetwork::Map SeededNetwork::convolve(const Map& in, std::int64_t channels, std::int64_t size,
                                           std::int64_t stride, const std::vector<float>& weights,
                                           const std::vector<float>& biases) {
  return {onnx_.node("Conv",
                     {in.name, onnx_.numbers({channels, in.channels, size, size}, weights),
                      onnx_.numbers({channels}, biases)},
                     {{"pads", Dims(4, size / 2)}, {"strides", Dims(2, stride)}}),
          channels, in.side / stride};
}

SeededNetwork::Map SeededNetwork::seeded(const Map& in, std::int64_t channels, std::int64_t size,
                                         std::int64_t stride, float gain, float bias) {
  return convolve(in, channels, size, stride,
                  draw_weights(channels, in.channels * size * size, gain),
                  std::vector(channels, bias));
}

std::vector<float> SeededNetwork::draw_weights(std::int64_t outputs, std::int64_t taps,
                                               float gain) {
  std::uniform_real_distribution<float> draw(-1, 1);
  std::vector<float> weights(outputs * taps);
  for (float& weight : weights) {
    weight = draw(random_) * gain * std::sqrt(3 / static_cast<float>(taps));
  }
  return weights;
}

}  // namespace penstock::bench
