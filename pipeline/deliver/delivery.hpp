#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "pipeline/deliver/crew.hpp"
#include "pipeline/deliver/host_pool.hpp"
#include "pipeline/deliver/outlet.hpp"
#include "pipeline/deliver/reporter.hpp"
#include "pipeline/schedule/job_loop.hpp"

namespace penstock {

/// A pipeline's thread behind the device. It puts each source's items back in order, takes them
/// through the host stages' pool, and gives their records to the sinks. It never waits for a host
/// stage or a sink, and never makes one source wait for another.
class Delivery {
 public:
  /// The arguments must outlive it.
  Delivery(Intake& intake, JobLoop& jobs, Feeds& feeds);
  Delivery(const Delivery&) = delete;
  Delivery& operator=(const Delivery&) = delete;
  ~Delivery() { stop(); }

  void stop();

  /// Any thread.
  void read(PipelineStats& stats) const;

 private:
  void run(const std::stop_token& stop);
  void follow_sinks();
  /// Whether items must keep their memory until they are delivered.
  bool needs_slots() const;
  bool receive();
  void deliver_pending();
  /// Delivers the runs whose turn it is.
  void deliver(Job& job);
  /// Those of all pending jobs that are large. False if there are none.
  bool deliver_with_help();
  /// Once its records are made.
  void end_run(Job::Run& run);
  /// Recycles it if all its runs are delivered, and leaves null in its place.
  void recycle_if_over(Job*& job);

  /// The one that takes the source's next steps.
  Parcel& parcel_of(SourcePort& source);
  /// Sends that parcel on its way, unless it must wait for the one before it.
  void pass_on(SourcePort& source);
  void send(Parcel& parcel);
  bool collect_from_host();
  void flush();

  void tend_notes();
  void tend_requests();
  /// Returns whether it is over.
  bool try_handover(SourcePort& source, Handover& handover);

  const PipelinePlan& plan_;
  Intake& intake_;
  JobLoop& jobs_;
  const Feeds& feeds_;
  Router router_;
  JobTimeline timeline_;
  Reporter reporter_;
  Outlet outlet_;
  std::vector<Job*> pending_;  ///< By serial.
  Intake::Sources watched_;    ///< Those with notes.
  std::vector<Mailbox::Request> handovers_;
  LogThrottle loss_log_;
  Histogram batch_size_{kBatchBounds};

  std::deque<Parcel> parcels_;
  std::vector<Parcel*> spare_parcels_;  ///< The last is the likeliest to be in the cache.
  ParcelQueue for_host_;
  std::unique_ptr<HostPool> host_;  ///< Null if the pipeline has no host stage.
  struct SharedRun {
    Job** job = nullptr;  ///< In `pending_`.
    Job::Run* run = nullptr;
  };
  std::vector<SharedRun> shared_runs_;  ///< The crew's tasks.
  std::optional<Crew> crew_;            ///< Only if jobs may be large.
  std::jthread thread_;
};

}  // namespace penstock
