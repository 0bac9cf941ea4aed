#include "tests/bench/detect/bare_runtime.hpp"

#include <future>
#include <random>

#include "pipeline/api/clock.hpp"
#include "pipeline/device/doorbell.hpp"
#include "plugins/models/runtime/bound_model.hpp"
#include "tests/bench/harness/inputs.hpp"

namespace penstock::bench {

class BareRuntime::Session {
 public:
  Session(const Context& context, const FittedModel& fitted, std::size_t rows)
      : device_(*context.device),
        stream_(device_.make_stream(Priority::normal, unused_)),
        buffers_(fitted, rows, true,
                 [&](std::size_t bytes) {
                   return memory_.emplace_back(allocate(context, MemoryKind::device, bytes)).data();
                 }),
        model_(fitted, rows, buffers_, target()) {
    // Such bytes make numbers between 0 and 1, as f16 and as f32.
    std::vector<std::byte> picture(fitted.feed().row_bytes());
    std::minstd_rand random(rows);
    for (std::byte& each : picture) each = static_cast<std::byte>(0x30 + random() % 12);
    for (std::size_t row = 0; row < rows; ++row) {
      device_.write(buffers_.input + row * picture.size(), picture);
    }
    for (int warm_up = 0; warm_up < 3; ++warm_up) run_until(0);
  }

  /// Returns how many rows it ran.
  std::size_t run_until(std::int64_t end_ns) {
    device_.enter();
    std::size_t rows = 0;
    for (; steady_ns() < end_ns; rows += model_.rows()) model_.run({&buffers_.input, 1}, false);
    model_.run({&buffers_.input, 1});
    stream_->synchronize();
    return rows + model_.rows();
  }

 private:
  std::optional<GpuTarget> target() const {
    const std::optional<int> index = device_.cuda_index();
    if (!index) return std::nullopt;
    return GpuTarget{GpuProvider::cuda, *index, stream_->native()};
  }

  Doorbell unused_;
  Device& device_;
  std::unique_ptr<Stream> stream_;
  std::vector<Block> memory_;
  ModelBuffers buffers_;
  BoundModel model_;
};

BareRuntime::BareRuntime(const Context& context, const FittedModel& model, std::size_t sessions,
                         std::size_t rows) {
  std::vector<std::future<std::unique_ptr<Session>>> loads(sessions);
  for (auto& load : loads) {
    load = std::async(std::launch::async,
                      [&] { return std::make_unique<Session>(context, model, rows); });
  }
  for (auto& load : loads) sessions_.push_back(load.get());
}

BareRuntime::~BareRuntime() = default;

double BareRuntime::items_per_s(double seconds) const {
  const std::int64_t start_ns = steady_ns();
  std::vector<std::future<std::size_t>> runs;
  runs.reserve(sessions_.size());
  for (const auto& session : sessions_) {
    runs.push_back(std::async(std::launch::async, &Session::run_until, session.get(),
                              start_ns + to_ns(seconds)));
  }
  std::size_t rows = 0;
  for (auto& run : runs) rows += run.get();
  return static_cast<double>(rows) / to_seconds(steady_ns() - start_ns);
}

}  // namespace penstock::bench
