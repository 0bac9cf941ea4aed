#include "service/run/moves.hpp"

#include "service/text.hpp"

namespace penstock {

void carry_out(Moves& moves, const std::stop_token& stop) {
  using namespace std::chrono_literals;
  std::chrono::milliseconds patience = 2s;
  for (auto& [source, move] : moves) {
    if (stop.stop_requested()) return;
    try {
      if (move.to->recipe.pipeline->adopt(*source, move.to->recipe.tuning, patience)) {
        move.outcome = Move::Outcome::done;
      } else {
        patience = 100ms;  // Where one is slow, many may be, and they all hold up the reload.
      }
    } catch (const std::exception& error) {
      log(LogLevel::warn, "source ", in_quotes(source->info().name), " restarts: ", error.what());
      move.outcome = Move::Outcome::refused;
    }
  }
}

}  // namespace penstock
