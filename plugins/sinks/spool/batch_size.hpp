#pragma once

#include <algorithm>
#include <cstddef>

namespace penstock::spool {

/// How many messages a transport sends at once, to a receiver that refuses a whole batch for one of
/// them. Batches are halved until that one is alone, and grow again as they are taken.
class BatchSize {
 public:
  explicit BatchSize(std::size_t most) : most_(most), count_(most) {}

  std::size_t count() const { return count_; }
  void note_taken() { count_ = std::min(most_, count_ + count_ / 4 + 1); }
  /// The one at fault is among so many.
  void note_refused(std::size_t messages) { count_ = (messages + 1) / 2; }

 private:
  std::size_t most_;
  std::size_t count_;
};

}  // namespace penstock::spool
