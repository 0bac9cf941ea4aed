#include "pipeline/api/clock.hpp"

#include <condition_variable>
#include <mutex>

namespace penstock {

bool sleep_unless(const std::stop_token& stop, std::chrono::nanoseconds time) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

}  // namespace penstock
