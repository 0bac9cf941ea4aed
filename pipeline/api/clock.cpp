#include "pipeline/api/clock.hpp"

#include <array>
#include <condition_variable>
#include <ctime>
#include <mutex>

namespace penstock {

std::string utc_text(std::int64_t time_ns, const char* format, int decimals) {
  using namespace std::chrono;
  const auto whole = floor<seconds>(nanoseconds(time_ns));
  const std::time_t time = whole.count();
  std::tm utc{};
  gmtime_r(&time, &utc);
  std::array<char, 64> buffer{};
  std::string text(buffer.data(), std::strftime(buffer.data(), buffer.size(), format, &utc));
  const std::string fraction = std::to_string((nanoseconds(time_ns) - whole + 1s).count());
  if (decimals > 0) text += '.' + fraction.substr(1, decimals);
  return text + 'Z';
}

bool sleep_unless(const std::stop_token& stop, std::chrono::nanoseconds time) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

}  // namespace penstock
