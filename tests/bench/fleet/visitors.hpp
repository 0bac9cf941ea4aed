#pragma once

#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "tests/bench/fleet/service_api.hpp"
#include "tests/bench/rtsp/cameras.hpp"

namespace penstock::bench {

/// Adds cameras to the service over HTTP at a steady rate, and removes each 3 s later. That is
/// longer than the wait for a keyframe, so each one is decoded. Every camera has a thread for its
/// visits, so that a slow answer does not delay the others.
class Visitors {
 public:
  struct Counts {
    double connected = 0;
    double left = 0;
    double refused = 0;
    std::string last_refusal;
  };

  /// How many cameras take turns to give this rate.
  static std::size_t cameras_for(double visits_per_s);

  /// Uses the cameras from `first` on. `api` and `cameras` must outlive it.
  Visitors(const ServiceApi& api, const RtspCameras& cameras, std::size_t first,
           double visits_per_s);

  Counts counts() const;
  /// Ends the visits. Returns the sources that stayed for their whole time.
  std::set<std::string> finish();

 private:
  void keep_visiting(std::size_t camera, const std::string& uri, std::int64_t start_ns,
                     const std::stop_token& stop);

  const ServiceApi& api_;
  mutable std::mutex mutex_;
  Counts counts_;
  std::set<std::string> stayed_;
  std::vector<std::jthread> threads_;
};

}  // namespace penstock::bench
