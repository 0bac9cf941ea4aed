#include "tests/bench/harness/trials.hpp"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <thread>

#include "pipeline/api/clock.hpp"
#include "pipeline/device/doorbell.hpp"
#include "tests/bench/harness/inputs.hpp"

#ifdef PENSTOCK_WITH_CUDA
#include <cuda_runtime.h>
#endif

namespace penstock::bench {

std::map<std::string, Figures> interleave(const Context& context,
                                          const std::map<std::string, Trial>& trials) {
  std::map<std::string, std::map<std::string, std::vector<double>>> samples;
  for (int repeat = 0; repeat < context.repeats; ++repeat) {
    for (const auto& [name, trial] : trials) {
      for (const auto& [figure, value] : trial()) samples[name][figure].push_back(value);
    }
  }
  std::map<std::string, Figures> medians;
  for (const auto& [name, figures] : samples) {
    for (const auto& [figure, values] : figures) medians[name][figure] = quantile(values, 0.5);
  }
  return medians;
}

double quantile(std::vector<double> values, double share) {
  if (values.empty()) throw std::runtime_error("nothing came through");
  const auto rank =
      static_cast<std::ptrdiff_t>(std::ceil(share * static_cast<double>(values.size())));
  const auto nth = values.begin() + std::max<std::ptrdiff_t>(rank - 1, 0);
  std::ranges::nth_element(values, nth);
  return *nth;
}

void sleep_s(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

void wait_until(const std::function<bool()>& condition, std::int64_t deadline_ns,
                const std::string& complaint) {
  while (!condition()) {
    if (steady_ns() > deadline_ns) throw std::runtime_error(complaint);
    sleep_s(0.001);
  }
}

double process_cpu_s() {
  return static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
}

double used_gpu_mib([[maybe_unused]] const Context& context) {
  std::size_t free = 0;
  std::size_t total = 0;
#ifdef PENSTOCK_WITH_CUDA
  if (context.device->is_gpu()) cudaMemGetInfo(&free, &total);
#endif
  return static_cast<double>((total - free) >> 20);
}

Trial link_trial(const Context& context, Ways ways) {
  constexpr std::size_t kBytes = std::size_t{512} << 20;
  struct Way {
    Block host;
    Block device;
    Doorbell unused;
    std::unique_ptr<Stream> stream;
  };
  const auto link = std::make_shared<std::vector<Way>>(ways == Ways::both ? 2 : 1);
  for (Way& way : *link) {
    way.host = allocate(context, MemoryKind::pinned, kBytes);
    way.device = allocate(context, MemoryKind::device, kBytes);
    way.stream = context.device->make_stream(Priority::normal, way.unused);
    std::fill_n(way.host.data(), kBytes, std::byte{0x5a});
  }
  return [link, ways]() -> Figures {
    const auto copy = [&](int times) {
      const Way& up = link->front();
      const Way& down = link->back();
      const Copy whole{up.host.data(), up.device.data(), kBytes};
      for (int k = 0; k < times; ++k) {
        up.stream->upload({&whole, 1});
        if (ways == Ways::both)
          down.stream->download({down.device.data(), down.host.data(), kBytes});
      }
      for (const Way& way : *link) way.stream->synchronize();
    };
    constexpr int kTimes = 8;
    copy(1);
    const std::int64_t start_ns = steady_ns();
    copy(kTimes);
    return {
        {"bytes_per_s", kTimes * static_cast<double>(kBytes) / to_seconds(steady_ns() - start_ns)}};
  };
}

}  // namespace penstock::bench
