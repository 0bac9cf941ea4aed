#pragma once

#include <functional>
#include <random>

#include "plugins/models/lowering/trial.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/onnx_writer.hpp"
#include "tests/support/scratch_folder.hpp"

namespace penstock::test {

/// A made-up model of pictures of 3 × 12 × 20, with seeded weights.
class Sketch : public OnnxWriter {
 public:
  static constexpr std::int64_t kHeight = 12;
  static constexpr std::int64_t kWidth = 20;

  explicit Sketch(int opset = 17, std::int64_t batch = 0)
      : OnnxWriter(false, opset), picture(input({3, kHeight, kWidth}, batch)) {}

  std::string seeded(const Dims& dims, float low = -1, float high = 1);
  std::string number(float value) { return numbers({}, std::array{value}); }
  /// So many channels, all unlike and of both signs, made with no convolution.
  std::string wide(std::int64_t channels);
  std::string conv(const std::string& from, std::int64_t inputs, std::int64_t outputs,
                   std::int64_t size = 3, Attributes attributes = {});
  std::string silu(const std::string& from) { return node("Mul", {from, node("Sigmoid", {from})}); }
  std::string reshape(const std::string& from, const Dims& dims) {
    return node("Reshape", {from, ints(dims)});
  }
  std::string transpose(const std::string& from, const Dims& axes) {
    return node("Transpose", {from}, {{"perm", axes}});
  }

  const std::string picture;

 private:
  std::minstd_rand random_{3};  // NOLINT(cert-msc32-c,cert-msc51-cpp)
};

/// Runs a lowered model with cuDNN and our kernels, or with their twins on the CPU.
class Lowering : public OnDevice {
 protected:
  static constexpr std::size_t kGroups = 3;

  /// It takes levels from -1 to 1, or to `white`.
  static std::shared_ptr<const FittedModel> fit(const std::string& path, float black = -1,
                                                float white = 1);
  std::shared_ptr<const FittedModel> fit(Sketch& sketch, const std::vector<std::string>& outputs);

  lowering::Trial::Ends run(const std::shared_ptr<const LoweredModel>& model,
                            const lowering::Trial& trial) const;
  /// The verdict of the check at load.
  std::string fault_of(const std::shared_ptr<const LoweredModel>& model) const;

  /// All of it is lowered, and in f32 and in f16 each number is ONNX Runtime's. Returns how many
  /// kernels it takes in f16.
  std::size_t expect_same(Sketch& sketch, const std::vector<std::string>& outputs);

  ScratchFolder folder;
};

}  // namespace penstock::test
