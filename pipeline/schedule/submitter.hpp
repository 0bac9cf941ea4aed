#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>

#include "pipeline/device/device.hpp"
#include "pipeline/device/doorbell.hpp"

namespace penstock {

/// Launches a dispatcher's graphs, in order. It does that on the spot until they come so fast that
/// launching is most of the dispatcher's work. Then its own thread does, while the dispatcher forms
/// the next job. Only the dispatcher calls it, and the two never enqueue at the same time.
class Submitter {
 public:
  /// When its own thread launches.
  enum class Apart : std::uint8_t { never, when_busy, always };

  Submitter(Device& device, Apart apart);
  Submitter(const Submitter&) = delete;
  Submitter& operator=(const Submitter&) = delete;
  ~Submitter() { stop(); }

  /// For good, once all launches have been made.
  void stop() { enter(State::ending); }

  /// The stream and the graph must last until the launch has been made.
  void launch(Stream& stream, Graph& graph);
  /// Until all launches have been made. It comes before any other use of their streams.
  void wait() const;

  /// Every millisecond or so: chooses the thread by the rate since the last call.
  /// Throws, once, what a launch on its own thread has thrown. That job never completes.
  void tend(std::int64_t now_ns);

 private:
  enum class State : std::uint8_t { asleep, polling, ending };

  struct alignas(64) Slot {
    Stream* stream = nullptr;
    std::atomic<Graph*> graph{nullptr};  ///< Null once it has been launched.
  };

  /// Enough to cover the dispatcher's look at completions, and few for an urgent job to wait
  /// behind.
  static constexpr std::size_t kSlots = 4;

  void enter(State state);
  void run();

  Device& device_;
  const Apart apart_;
  std::uint64_t queued_ = 0;
  std::int64_t launches_ = 0;
  std::int64_t tended_ns_ = 0;
  bool was_busy_ = false;
  std::array<Slot, kSlots> slots_;
  alignas(64) std::atomic<State> state_;
  Doorbell bell_;
  std::mutex mutex_;
  std::exception_ptr fault_;
  std::jthread thread_;
};

}  // namespace penstock
