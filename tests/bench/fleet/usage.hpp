#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "tests/bench/harness/trials.hpp"

namespace penstock::bench {

/// What another process has used so far, as /proc tells it.
class Usage {
 public:
  explicit Usage(pid_t process);

  /// `cores`, `threads`, `host_mib`, and `cores_of.NAME` for the threads of each name that matter.
  Figures since(const Usage& earlier) const;

 private:
  struct Task {
    std::string name;
    double cpu_s = 0;
  };

  static Task read_task(const std::string& folder);

  std::int64_t time_ns_ = steady_ns();
  double cpu_s_ = 0;
  double resident_mib_ = 0;
  std::map<std::string, Task> threads_;  ///< By id.
};

}  // namespace penstock::bench
