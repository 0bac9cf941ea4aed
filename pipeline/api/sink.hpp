#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/api/record.hpp"

namespace penstock {

/// Thrown by a sink that can never work again, such as one on a closed pipe.
class SinkClosed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// One series of a sink's own, about one source.
struct Measure {
  enum class Kind : std::uint8_t { value, events_total, trigger_active };

  Kind kind = Kind::value;
  std::vector<std::pair<std::string, std::string>> labels;  ///< Beside `pipeline` and `source`.
  double value = 0;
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

  /// Any thread, at a scrape, while `write` may be running: appends what it has on `source`.
  virtual void measure(const SourceInfo& /*source*/, std::vector<Measure>& /*measures*/) {}
};

}  // namespace penstock
