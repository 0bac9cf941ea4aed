#include "service/run/moves.hpp"

#include "pipeline/api/clock.hpp"
#include "service/text.hpp"

namespace penstock {

void carry_out(Moves& moves, const std::stop_token& stop) {
  // Once sources that would not take the change have cost this long, the rest are not tried.
  constexpr std::int64_t kPatienceNs = 8 * kNsPerSecond;
  std::int64_t wasted_ns = 0;
  for (auto& [source, move] : moves) {
    if (stop.stop_requested() || wasted_ns > kPatienceNs) return;
    const std::int64_t start_ns = steady_ns();
    try {
      move.to->recipe.pipeline->adopt(*source, move.to->recipe.tuning);
      move.is_done = true;
    } catch (const std::exception& error) {
      log(LogLevel::warn, "source ", in_quotes(source->info().name), " restarts: ", error.what());
      wasted_ns += steady_ns() - start_ns;
    }
  }
}

}  // namespace penstock
