#include "plugins/media/pool/cores.hpp"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <thread>

namespace penstock::media {

std::uint32_t usable_cores() {
  cpu_set_t allowed;
  std::int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                           ? CPU_COUNT(&allowed)
                           : std::thread::hardware_concurrency();
  // With no quota, the first of these says `max` and the second -1.
  std::int64_t quota_us = 0;
  std::int64_t period_us = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota_us >> period_us)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota_us;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period_us;
  }
  if (quota_us > 0 && period_us > 0)
    cores = std::min(cores, (quota_us + period_us - 1) / period_us);
  return static_cast<std::uint32_t>(std::max<std::int64_t>(cores, 1));
}

}  // namespace penstock::media
