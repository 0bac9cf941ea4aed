#pragma once

#include <random>

#include "tests/support/onnx_writer.hpp"

namespace penstock::bench {

/// The base of a generated model that reads square RGB pictures, with a free batch.
class SeededNetwork {
 protected:
  /// A square tensor in the graph.
  struct Map {
    std::string name;
    std::int64_t channels;
    std::int64_t side;
  };

  SeededNetwork(int side, bool in_halves);

  /// It is padded so that only the stride shrinks the map.
  Map convolve(const Map& in, std::int64_t channels, std::int64_t size, std::int64_t stride,
               const std::vector<float>& weights, const std::vector<float>& biases);
  /// The same with drawn weights.
  Map seeded(const Map& in, std::int64_t channels, std::int64_t size, std::int64_t stride,
             float gain, float bias);
  /// Weights by output, which multiply the size of independent inputs by `gain`.
  std::vector<float> draw_weights(std::int64_t outputs, std::int64_t taps, float gain);

  test::OnnxWriter onnx_;
  Map picture_;

 private:
  std::minstd_rand random_{8};  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same model in every run.
};

}  // namespace penstock::bench
