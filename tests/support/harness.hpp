#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "pipeline/runtime/runtime.hpp"
#include "tests/support/stage_list.hpp"

namespace penstock::test {

/// Runs each test on both devices. Without a GPU the `Cuda` one is skipped, or fails if
/// PENSTOCK_REQUIRE_GPU is set. Instantiate a suite with `PENSTOCK_ON_BOTH_DEVICES`.
class OnDevice : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  void TearDown() override;

  std::shared_ptr<Device> device;
};

#define PENSTOCK_ON_BOTH_DEVICES(suite)                               \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Values("Cpu", "Cuda"), \
                           [](const auto& test) { return test.param; })

/// The same twice: as usual, and with every `Harness` launching from the submitter's thread.
#define PENSTOCK_ON_BOTH_DEVICES_AND_THREADS(suite)                                            \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Values("Cpu", "Cuda", "CpuApart", "CudaApart"), \
                           [](const auto& test) { return test.param; })

/// A record that outlives its sink.
struct Kept {
  std::string source;
  std::string stage;
  std::uint64_t seq = 0;
  std::int64_t pts_ns = 0;
  std::vector<std::byte> bytes;

  Value data() const { return Value(bytes.data()); }
  bool operator==(const Kept&) const = default;
};

class LambdaSink final : public Sink {
 public:
  explicit LambdaSink(std::function<void(const Record&)> take, std::size_t frames = 0)
      : take_(std::move(take)), frames_(frames) {}

  std::size_t write(std::span<const Record> records) override;
  std::size_t frames_wanted() const override { return frames_; }
  bool wants_json() const override { return takes_json; }

  bool takes_json = false;

 private:
  std::function<void(const Record&)> take_;
  std::size_t frames_;
};

/// Real pipelines between scripted sources and a sink that keeps every record.
class Harness {
 public:
  explicit Harness(std::shared_ptr<Device> device, RuntimeOptions options = {});

  /// The name defaults to "p". Throws with the problems if the stages do not build.
  Pipeline& add_pipeline(const Registry& registry, const Shape& source,
                         const std::vector<StageEntry>& stages, PipelineOptions options = {});

  /// To the pipeline added last. `options.overrides` are taken as they are, unchecked.
  std::shared_ptr<Attachment> attach(std::string name, SourceOptions options = {});

  /// Copies `bytes` into a slot and commits it. `item` gives the planes, length and `pts`.
  static bool feed(Ingest& source, std::span<const std::byte> bytes, const Format& format,
                   Item item = {});

  /// Ends all sources and waits for their records.
  void drain();

  /// What has arrived so far, in order. An empty name matches all.
  std::vector<Kept> records(std::string_view stage, std::string_view source = {}) const;

  Runtime& runtime() { return runtime_; }

 private:
  std::shared_ptr<Device> device_;
  mutable std::mutex mutex_;
  std::vector<Kept> kept_;
  Runtime runtime_;
  Pipeline* last_ = nullptr;
};

/// Polls for up to a minute, which is a time-out for a hang and no measure of speed.
[[nodiscard]] bool eventually(const std::function<bool()>& condition);

}  // namespace penstock::test
