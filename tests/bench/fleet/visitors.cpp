#include "tests/bench/fleet/visitors.hpp"

#include <cmath>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"

namespace penstock::bench {
namespace {

constexpr std::int64_t kStayNs = 3 * kNsPerSecond;
/// From one visit of a camera to its next. It is no multiple of the keyframe interval, so the
/// visits meet every part of a group.
constexpr double kTurnS = 4.5;

bool sleep_until(std::int64_t time_ns, const std::stop_token& stop) {
  return sleep_unless(stop, std::chrono::nanoseconds(time_ns - steady_ns()));
}

}  // namespace

std::size_t Visitors::cameras_for(double visits_per_s) {
  return static_cast<std::size_t>(std::ceil(visits_per_s * kTurnS));
}

Visitors::Visitors(const ServiceApi& api, const RtspCameras& cameras, std::size_t first,
                   double visits_per_s)
    : api_(api) {
  const std::size_t count = cameras_for(visits_per_s);
  const std::int64_t now_ns = steady_ns();
  for (std::size_t k = 0; k < count; ++k) {
    const std::int64_t start_ns =
        now_ns + to_ns(kTurnS * static_cast<double>(k) / static_cast<double>(count));
    threads_.emplace_back(
        [this, camera = first + k, uri = cameras.uri(first + k),
         start_ns](const std::stop_token& stop) { keep_visiting(camera, uri, start_ns, stop); });
  }
}

void Visitors::keep_visiting(std::size_t camera, const std::string& uri, std::int64_t start_ns,
                             const std::stop_token& stop) {
  for (int visit = 0; sleep_until(start_ns, stop); ++visit, start_ns += to_ns(kTurnS)) {
    const std::string name = concat("visitor-", camera, '-', visit);
    try {
      api_.request("PUT", "/v1/sources/" + name, concat(R"({"type":"video","uri":")", uri, "\"}"));
      std::unique_lock lock(mutex_);
      ++counts_.connected;
      lock.unlock();
      if (!sleep_until(start_ns + kStayNs, stop)) return;
      api_.request("DELETE", "/v1/sources/" + name);
      lock.lock();
      ++counts_.left;
      stayed_.insert(name);
    } catch (const std::exception& error) {
      const std::scoped_lock lock(mutex_);
      ++counts_.refused;
      counts_.last_refusal = error.what();
    }
  }
}

Visitors::Counts Visitors::counts() const {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

std::set<std::string> Visitors::finish() {
  for (std::jthread& thread : threads_) thread.request_stop();
  threads_.clear();
  return stayed_;
}

}  // namespace penstock::bench
