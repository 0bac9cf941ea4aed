#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace penstock {

/// A stretch of one lane's time, read from the device's clock and put on that of `steady_ns`.
struct Span {
  enum class Kind : std::uint8_t {
    upload,
    stage,
    download,
    chain,  ///< Several of the above in one launch, in a job whose stages were not timed.
    wait,   ///< For the same stage of a job on another lane. The lane is not busy.
  };

  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  Kind kind = Kind::chain;
  int stage = -1;  ///< For `stage` and `wait`: its index in the stage graph.
};

/// One job's way through a lane. The views are valid during the call that it is passed to.
struct JobTrace {
  std::string_view pipeline;
  std::span<const std::string_view> stage_names;
  std::uint64_t job = 0;
  std::uint32_t lane = 0;
  std::uint32_t items = 0;
  bool stolen = false;
  std::int64_t ready_ns = 0;     ///< Since when an item had been waiting.
  std::int64_t launched_ns = 0;  ///< When the dispatcher began to enqueue it.
  std::span<const Span> spans;   ///< In order, and never empty.
};

}  // namespace penstock
