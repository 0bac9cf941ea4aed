#pragma once

#include <chrono>
#include <stop_token>
#include <string>

#include "pipeline/api/record.hpp"

namespace penstock::spool {

class Courier;

/// How long a transport that is told to stop still waits for the answers that it is owed.
inline constexpr std::chrono::milliseconds kFarewell{250};

/// What differs between the remote sinks: how a spool's messages reach their receiver.
class Transport {
 public:
  virtual ~Transport() = default;

  /// For the log, such as `broker gate:1883`. It holds no secret.
  virtual std::string receiver() const = 0;
  /// At the start. Throws if a file that a connection needs cannot be read.
  virtual void check_files() const = 0;
  /// The sink's thread: what the record is spooled with.
  virtual std::string topic_of(const Record& /*record*/) const { return ""; }

  /// The courier's thread: connects, and sends what `courier` lends until it is told to stop. It
  /// throws when the receiver fails, and is called again after a pause, with all that was not
  /// settled waiting again.
  virtual void carry(Courier& courier, const std::stop_token& stop) = 0;
};

}  // namespace penstock::spool
