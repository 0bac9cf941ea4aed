#pragma once

#include <deque>
#include <vector>

#include "pipeline/api/log_throttle.hpp"
#include "pipeline/deliver/router.hpp"
#include "pipeline/timeline/timeline.hpp"

namespace penstock {

/// The end of a parcel's way: its records go to the router, its items are counted, and a source
/// that has ended retires. The delivery thread's.
class Outlet {
 public:
  /// The arguments must outlive it.
  Outlet(const PipelinePlan& plan, Router& router, JobTimeline& timeline);

  /// The parcel may be used again afterwards.
  void send(Parcel& parcel);
  /// A `health` record that stands where the source's records have got to, so that neither `seq`
  /// nor `pts` goes back.
  void announce(const std::shared_ptr<SourcePort>& source, Value data);
  /// Hands the records to the sinks, and only then counts their items. So whoever sees an item as
  /// processed finds its records with the sinks.
  void flush();

  /// Any thread. `stats.stages` must have its size.
  void read(PipelineStats& stats) const;

 private:
  struct Sent {
    SourcePort* source = nullptr;
    std::uint32_t processed = 0;
    std::uint32_t lost = 0;
    std::int64_t time_ns = 0;  ///< Of the last of those.
  };

  /// By `steady_ns`: when an item came into its ring, and when it reached us.
  struct Arrival {
    std::int64_t ring_ns = 0;
    std::int64_t read_ns = 0;
  };

  struct StageErrors {
    Counter<> count;
    LogThrottle log;
  };

  void send_records(const Parcel& parcel, std::size_t index);
  void give_snapshot(const Parcel& parcel, std::size_t index) const;
  void note_stages(Parcel& parcel);
  void retire(SourcePort& source, bool is_whole);

  const PipelinePlan& plan_;
  Router& router_;
  JobTimeline& timeline_;
  std::vector<Sent> sent_;
  std::vector<Arrival> arrivals_;
  std::deque<StageErrors> errors_;
  Histogram latency_seconds_{kSecondsBounds};
  const bool is_video_ = plan_.graph.source.kind == Kind::video;
  Histogram arrival_latency_seconds_{kSecondsBounds};  ///< Only video is decoded before its ring.
};

}  // namespace penstock
