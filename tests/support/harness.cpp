#include "tests/support/harness.hpp"

#include <algorithm>
#include <cstdlib>
#include <thread>

namespace penstock::test {

using namespace std::chrono_literals;

namespace {

bool submits_apart = false;

RuntimeOptions for_this_test(RuntimeOptions options) {
  options.always_submits_apart = submits_apart;
  return options;
}

}  // namespace

void OnDevice::TearDown() {
  submits_apart = false;
}

void OnDevice::SetUp() {
  submits_apart = GetParam().ends_with("Apart");
  if (GetParam().starts_with("Cpu")) {
    device = open_cpu_device();
    return;
  }
  const GpuSurvey survey = survey_gpus();
  if (survey.gpus.empty()) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs between tests.
    ASSERT_EQ(std::getenv("PENSTOCK_REQUIRE_GPU"), nullptr) << survey.why_none;
    GTEST_SKIP() << survey.why_none;
  }
  device = open_cuda_device(0);
}

std::size_t LambdaSink::write(std::span<const Record> records) {
  take_(records.front());
  return 1;
}

Harness::Harness(std::shared_ptr<Device> device, RuntimeOptions options)
    : device_(std::move(device)), runtime_(for_this_test(std::move(options))) {}

Pipeline& Harness::add_pipeline(const Registry& registry, const Shape& source,
                                const std::vector<StageEntry>& stages, PipelineOptions options) {
  if (options.name.empty()) options.name = "p";
  StageGraph graph = build_graph(registry, source, stages);
  SinkOptions sink{.name = "kept-" + options.name};
  sink.inputs.emplace(options.name, kHealthStage);
  for (const auto& node : graph.nodes) sink.inputs.emplace(options.name, node.name);
  runtime_.add_sink(std::move(sink), std::make_unique<LambdaSink>([this](const Record& record) {
                      const auto bytes = record.data.bytes();
                      const std::lock_guard lock(mutex_);
                      kept_.push_back({record.source->name,
                                       std::string(record.stage),
                                       record.seq,
                                       record.pts_ns,
                                       {bytes.begin(), bytes.end()}});
                    }));
  last_ = &runtime_.add_pipeline(std::move(options), std::move(graph), device_);
  return *last_;
}

std::shared_ptr<Attachment> Harness::attach(std::string name, SourceOptions options) {
  options.info.name = std::move(name);
  return last_->attach(std::move(options));
}

bool Harness::feed(Ingest& source, std::span<const std::byte> bytes, const Format& format,
                   Item item) {
  item.slot = source.acquire(bytes.size());
  std::ranges::copy(bytes, item.slot->memory.begin());
  item.data = item.slot->memory.data();
  item.bytes = static_cast<std::uint32_t>(bytes.size());
  return source.commit(std::move(item), format);
}

void Harness::drain() {
  EXPECT_TRUE(runtime_.drain(120s));
}

std::vector<Kept> Harness::records(std::string_view stage, std::string_view source) const {
  std::vector<Kept> chosen;
  const std::lock_guard lock(mutex_);
  for (const Kept& record : kept_) {
    if ((stage.empty() || record.stage == stage) && (source.empty() || record.source == source)) {
      chosen.push_back(record);
    }
  }
  return chosen;
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(200us);
  }
  return true;
}

}  // namespace penstock::test
