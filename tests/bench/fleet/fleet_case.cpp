#include "tests/bench/fleet/fleet_case.hpp"

#include <iomanip>

#include "pipeline/api/log.hpp"
#include "tests/bench/fleet/service_config.hpp"

namespace penstock::bench {
namespace {

constexpr std::string_view kMotion = R"(
[[pipelines.fleet.stages]]
type = "preprocess"
color = "gray"
interpolation = "area"

[[pipelines.fleet.stages]]
type = "motion"
)";

/// `track` gives a record for each frame, and `count` one for each crossing.
constexpr std::string_view kJob = R"(
[[pipelines.fleet.stages]]
type = "track"

[[pipelines.fleet.stages]]
type = "count"
lines = [{ name = "middle", from = [0.52, 0], to = [0.52, 1] }]

[sinks.records]
type = "jsonl"
inputs = ["fleet.track", "fleet.count", "health"]
)";

}  // namespace

std::string source_name(std::size_t camera) {
  return concat("camera-", camera);
}

std::string configuration(const Context& context, const FleetCase& workload,
                          const RtspCameras& cameras, const ServiceApi& api,
                          const ScratchFolder& folder) {
  std::ostringstream text;
  text << service_table(context, api, folder)
       << (context.fleet.detects ? detector_stages("fleet", 640, true) : std::string(kMotion))
       << kJob << "path = " << std::quoted(folder.path("records.jsonl")) << '\n';
  for (std::size_t camera = 0; camera < workload.cameras; ++camera) {
    text << "\n[sources." << source_name(camera)
         << "]\ntype = \"video\"\nuri = " << std::quoted(cameras.uri(camera)) << '\n';
    if (camera < workload.high) text << "priority = \"high\"\n";
  }
  return text.str();
}

}  // namespace penstock::bench
