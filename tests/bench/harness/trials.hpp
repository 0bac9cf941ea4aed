#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/registry.hpp"
#include "pipeline/device/device.hpp"

namespace penstock::bench {

struct Context {
  std::shared_ptr<Device> device;
  Registry registry;
  int repeats = 5;
  std::optional<std::size_t> cameras;
  std::string npp_peer;
  // For `detect`. Each is chosen for the device unless it is set.
  std::string model;
  std::uint32_t lanes = 0;
  std::uint32_t max_batch = 0;
};

using Figures = std::map<std::string, double>;
using Trial = std::function<Figures()>;

/// Runs the trials in turn, again and again, so that whatever drifts affects all alike. Gives the
/// median of each one's figures.
std::map<std::string, Figures> interleave(const Context& context,
                                          const std::map<std::string, Trial>& trials);

/// By nearest rank. Throws if there are no values.
double quantile(std::vector<double> values, double share);

void sleep_s(double seconds);

/// For all the sources of a trial to start, and for what they gave to drain.
inline constexpr std::int64_t kStartLimitNs = 120 * kNsPerSecond;
inline constexpr std::int64_t kDrainLimitNs = 30 * kNsPerSecond;

/// Throws `complaint` if the condition has not come true by `deadline_ns` on `steady_ns`.
void wait_until(const std::function<bool()>& condition, std::int64_t deadline_ns,
                const std::string& complaint);

/// The time that all this process's threads have run.
double process_cpu_s();

enum class Ways : std::uint8_t { up, both };

/// One large copy from pinned memory, alone or beside one that comes down: the ceiling of anything
/// that crosses the link. Its figure is `bytes_per_s`, each way.
Trial link_trial(const Context& context, Ways ways = Ways::up);

}  // namespace penstock::bench
