#pragma once

#include <cstdint>

namespace penstock {

/// The tightest of the kernel's limits on this process's threads. Each also counts the tasks of
/// other processes: the user's, the control group's or the whole system's.
struct TaskLimit {
  std::uint64_t limit = 0;
  std::uint64_t others = 0;  ///< The tasks of other processes that count against it.
  std::uint64_t own = 0;     ///< This process's threads.
  const char* remedy = "";   ///< The settings that raise it.
};

/// Reads /proc and /sys, and near the user's limit the status of every process. The user's tasks in
/// other PID namespaces count too, but cannot be seen.
TaskLimit read_task_limit();

}  // namespace penstock
