#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "pipeline/plan/counters.hpp"
#include "pipeline/plan/job_trace.hpp"
#include "pipeline/plan/stats.hpp"

namespace penstock {

/// Splits wall time into busy, gaps and starvation, for any set of jobs: one lane's, or a whole
/// pipeline's. Jobs may overlap and come in any order. One thread adds and settles; any reads.
class GapMeter {
 public:
  explicit GapMeter(std::int64_t start_ns);

  /// Whatever of it lies before the last `settle` is lost.
  void add(std::int64_t ready_ns, std::span<const Span> spans);

  /// Counts the time up to `until_ns`, before which no job still to be added has anything.
  void settle(std::int64_t until_ns);

  TimeSplit read() const;

 private:
  /// Where several hold, the first counts.
  enum State : std::uint8_t { busy, part_way, waiting, starved };
  static constexpr std::size_t kStates = 4;

  struct Edge {
    std::int64_t time_ns;
    State state;
    std::int8_t change;
  };

  struct Stretch {
    std::int64_t begin_ns = 0;
    std::int64_t end_ns = 0;
  };

  void mark(State state, std::int64_t begin_ns, std::int64_t end_ns);
  void close(State state);
  void count_until(std::int64_t time_ns);

  /// By state, the latest stretch. Under load most jobs only lengthen it, which leaves little to
  /// sort.
  std::array<Stretch, kStates> open_;
  std::vector<Edge> edges_;
  std::array<int, kStates> depth_{0, 0, 0, 1};
  std::int64_t settled_ns_;
  std::array<Counter<std::int64_t>, kStates> total_ns_;
};

}  // namespace penstock
