#pragma once

#include <future>
#include <string>

#include "pipeline/api/source.hpp"
#include "pipeline/plan/stats.hpp"

namespace penstock {

/// A source's place in a pipeline, as its owner sees it. Any thread may call these. Once it
/// has retired or its pipeline is gone, only `info`, `snapshot` and `stats` may be called.
class Attachment : public Ingest {
 public:
  /// Refuses further items and frees a blocked `commit`. What is queued still goes through.
  virtual void close() = 0;
  /// Closes the ring, and ends the source with a last `health` record behind its last item, unless
  /// that is its state already. Its memory then returns to the arena. Live input is `ended` where a
  /// file is `stopped`, and a file that was closed or loses items to `discard` is never `ended`.
  virtual void detach(SourceState state, std::string detail) = 0;
  /// Drops what is queued, with the reason `shutdown`, so that neither a pause nor a full sink
  /// delays its retirement.
  virtual void discard() = 0;
  /// Whether, after `detach`, all its records have been handed to the sinks.
  virtual bool is_retired() const = 0;
  virtual void wait_until_retired(const std::stop_token& stop) = 0;

  /// The next frame to be delivered. Its `frame` is null if the source gives no video or ends
  /// first. Those who ask meanwhile share it, and it holds one slot until all have let go.
  virtual std::shared_future<Snapshot> snapshot() = 0;

  virtual SourceStats stats() const = 0;
};

}  // namespace penstock
