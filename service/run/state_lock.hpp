#pragma once

#include <string>

#include "service/config/config.hpp"

namespace penstock {

/// Keeps a second process out of one shard's state, where each would save over the other's sources.
/// It is the kernel's lock on STATE_DIR/lock, so it goes with the process however that ends, and
/// the empty file that stays means nothing. For one thread at a time.
class StateLock {
 public:
  StateLock() = default;
  StateLock(const StateLock&) = delete;
  StateLock& operator=(const StateLock&) = delete;
  ~StateLock();

  /// Takes the lock, unless it has it or the process has no need of it. Throws if another has it.
  /// If the folder cannot be written, it goes on without and tries again at the next call.
  void take_for(const ServiceConfig& service);

 private:
  int file_ = -1;
};

}  // namespace penstock
