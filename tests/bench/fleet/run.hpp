#pragma once

#include "tests/bench/fleet/outcome.hpp"

namespace penstock::bench {

/// Starts the cameras and `penstock run`, waits until every camera has had a record and all has
/// settled, measures for `window_s`, waits for late records, and stops the service. A failure is
/// among the outcome's problems, beside the figures up to then, and the end of the log is printed.
Outcome run_service(const Context& context, const FleetCase& workload, const Clip& clip,
                    double window_s);

}  // namespace penstock::bench
