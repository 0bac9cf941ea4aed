#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "pipeline/deliver/parcel.hpp"
#include "pipeline/device/doorbell.hpp"

namespace penstock {

/// Adds the host stages' records to a parcel, on the calling thread.
void run_host_stages(const StageGraph& graph, Parcel& parcel);

/// The threads that run one pipeline's host stages. The delivery thread gives it at most one parcel
/// of a source at a time, which keeps that source in order, and keeps a slow one to one thread.
class HostPool {
 public:
  /// It rings `bell` when a parcel is done. Both arguments must outlive it.
  HostPool(const StageGraph& graph, Doorbell& bell);
  HostPool(const HostPool&) = delete;
  HostPool& operator=(const HostPool&) = delete;
  /// Waits for the parcels that are being worked on, and leaves the others.
  ~HostPool();

  /// Leaves `parcels` empty.
  void submit(ParcelQueue& parcels);
  ParcelQueue take_done();

 private:
  void work();
  void stop();

  const StageGraph& graph_;
  Doorbell& bell_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  ParcelQueue waiting_;
  ParcelQueue done_;
  bool is_stopping_ = false;
  std::atomic<bool> has_done_{false};
  std::vector<std::jthread> threads_;
};

}  // namespace penstock
