#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/registry.hpp"
#include "pipeline/device/device.hpp"

namespace penstock::bench {

/// For `fleet`. `archive` also takes `program`, `service_keys` and `logs`.
struct FleetOptions {
  std::vector<std::string> cases;  ///< If empty, those that suit the device.
  double window_s = 20;
  std::string program;                    ///< If empty, the `penstock` beside this program.
  std::vector<std::string> service_keys;  ///< Lines of TOML for `[service]`.
  bool detects = false;                   ///< A detector is in the place of `motion`.
  std::string logs;                       ///< A folder for each run's configuration and log.
};

/// For `archive`. A count that is not set is chosen for the device, and 0 leaves that folder out.
struct ArchiveOptions {
  std::optional<std::size_t> videos;
  std::optional<std::size_t> jpegs;
  std::vector<std::string> source_keys;  ///< Lines of TOML for the source.
};

struct Context {
  std::shared_ptr<Device> device;
  Registry registry;
  int repeats = 5;
  std::optional<std::size_t> cameras;
  std::string clips;  ///< A folder that keeps encoded clips between runs.
  FleetOptions fleet;
  ArchiveOptions archive;
  std::string npp_peer;
  // For `detect`. Each is chosen for the device unless it is set.
  std::string model;
  std::string model_copy;
  std::string state_dir;  ///< Keeps the plans of models between runs.
  std::uint32_t lanes = 0;
  std::uint32_t max_batch = 0;
  std::string models;  ///< A folder, for `models`.
  std::string precision = "model";
  double scale = 1.0 / 255;
  std::vector<double> mean{0};
  std::vector<double> deviation{1};
};

using Figures = std::map<std::string, double>;
using Trial = std::function<Figures()>;

/// A benchmark's failure, with the figures that it has all the same.
struct FailureWithFigures : std::runtime_error {
  FailureWithFigures(const std::string& cause, Figures measured)
      : std::runtime_error(cause), figures(std::move(measured)) {}

  Figures figures;
};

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

/// Of the whole GPU, since a decoder's memory is the driver's own. It is 0 on the CPU device.
double used_gpu_mib(const Context& context);

enum class Ways : std::uint8_t { up, both };

/// One large copy from pinned memory, alone or beside one that comes down: the ceiling of anything
/// that crosses the link. Its figure is `bytes_per_s`, each way.
Trial link_trial(const Context& context, Ways ways = Ways::up);

}  // namespace penstock::bench
