#pragma once

#include <thread>

#include "pipeline/runtime/runtime.hpp"

namespace penstock::bench {

/// A live source with a default ring, whose own thread commits ready records at a steady rate from
/// the moment that it is made. Unlike a `Load`, it never waits for the pipeline, so its ring drops
/// what the pipeline does not take. The items must outlive the pipeline.
class LiveRecords {
 public:
  /// It goes round `items` until it has committed `count`.
  LiveRecords(Pipeline& pipeline, const std::string& name, const std::vector<DataWriter>& items,
              double items_per_s, std::uint64_t count);

  /// Waits for the last commit.
  void join() { thread_.join(); }
  Attachment& source() const { return *source_; }

 private:
  std::shared_ptr<Attachment> source_;
  std::jthread thread_;
};

}  // namespace penstock::bench
