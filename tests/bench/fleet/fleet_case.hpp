#pragma once

#include <string>

#include "tests/bench/fleet/service_api.hpp"
#include "tests/bench/harness/trials.hpp"
#include "tests/bench/rtsp/cameras.hpp"
#include "tests/support/scratch_folder.hpp"

namespace penstock::bench {

/// What one run of the service is given.
struct FleetCase {
  std::string name;
  VideoMode mode;
  std::size_t cameras;
  std::size_t high = 0;     ///< The first so many of them have `priority = "high"`.
  double visits_per_s = 0;  ///< Further cameras that connect each second, while as many leave.
};

std::string source_name(std::size_t camera);

/// The service's TOML file. Whatever the job does not need is left to its default. A detector
/// is `detector.onnx` in `folder`, and the records go to `records.jsonl` there.
std::string configuration(const Context& context, const FleetCase& workload,
                          const RtspCameras& cameras, const ServiceApi& api,
                          const ScratchFolder& folder);

}  // namespace penstock::bench
