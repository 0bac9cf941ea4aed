#pragma once

#include "tests/bench/harness/trials.hpp"

// docs/performance.md says what each one runs and what its figures mean.

namespace penstock::bench {

Figures raw_video(const Context& context);
Figures cameras(const Context& context);
Figures fleet(const Context& context);
Figures archive(const Context& context);
Figures latency(const Context& context);
Figures detect(const Context& context);
Figures crops(const Context& context);
Figures crowd(const Context& context);
Figures models(const Context& context);
Figures spectrum(const Context& context);
Figures bearing(const Context& context);
Figures udp(const Context& context);
Figures idle(const Context& context);

/// What `FleetOptions::cases` may hold.
std::vector<std::string> fleet_cases();

// These need a GPU.
Figures small_jobs(const Context& context);
Figures preprocess(const Context& context);
Figures priority(const Context& context);
Figures metrics_cost(const Context& context);

/// The other process of `priority`: floods the GPU when asked on standard input.
void flood_on_request(const Context& context);

}  // namespace penstock::bench
