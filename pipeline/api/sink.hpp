#pragma once

#include <cstddef>
#include <span>
#include <stdexcept>

#include "pipeline/api/record.hpp"

namespace penstock {

/// Thrown by a sink that can never work again, such as one on a closed pipe.
class SinkClosed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Has a thread and a bounded queue of its own, so it may block. Making one opens nothing.
class Sink {
 public:
  virtual ~Sink() = default;

  /// Once, before any source starts. An exception fails the start.
  virtual void open() {}

  /// Writes the first of `records` and as many more as it can, and returns how many are out of our
  /// hands. If it cannot write even the first it throws, and is offered them again after a pause.
  virtual std::size_t write(std::span<const Record> records) = 0;

  /// How many `Record::frame` handles it may have at once, queued ones included. It must let go of
  /// them by the end of its destructor.
  virtual std::size_t frames_wanted() const { return 0; }
};

}  // namespace penstock
