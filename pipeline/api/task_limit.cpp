#include "pipeline/api/task_limit.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace penstock {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kUnlimited = std::numeric_limits<std::uint32_t>::max();

/// The number that the file begins with. A control group with no limit has `max` there.
std::optional<std::uint64_t> number_in(const fs::path& path) {
  std::uint64_t number = 0;
  return std::ifstream(path) >> number ? std::optional(number) : std::nullopt;
}

struct Process {
  std::uint64_t user = 0;
  std::uint64_t threads = 0;  ///< 0 if it has gone.
};

Process read_process(const fs::path& folder) {
  Process process;
  std::ifstream status(folder / "status");
  for (std::string line; process.threads == 0 && std::getline(status, line);) {
    const auto value = [&] { return std::stoull(line.substr(line.find(':') + 1)); };
    if (line.starts_with("Uid:")) process.user = value();
    if (line.starts_with("Threads:")) process.threads = value();
  }
  return process;
}

std::uint64_t tasks_of_system() {
  std::ifstream load("/proc/loadavg");  // Its fourth field is RUNNING/ALL.
  std::uint64_t tasks = 0;
  load.ignore(std::numeric_limits<std::streamsize>::max(), '/') >> tasks;
  return tasks;
}

std::uint64_t tasks_of_user() {
  std::uint64_t tasks = 0;
  std::error_code error;
  for (fs::directory_iterator each("/proc", error), end; !error && each != end;
       each.increment(error)) {
    if (each->path().filename().native().find_first_not_of("0123456789") != std::string::npos) {
      continue;
    }
    const Process process = read_process(each->path());
    if (process.user == getuid()) tasks += process.threads;
  }
  return tasks;
}

/// The kernel does not hold root to RLIMIT_NPROC, unless it is root only in a user namespace.
bool is_real_root() {
  std::uint64_t inside = 0;
  std::uint64_t outside = 0;
  std::ifstream("/proc/self/uid_map") >> inside >> outside;
  return getuid() == 0 && outside == 0;
}

/// The process's control group and those above it, of either version. In a container the upper
/// ones are hidden, and its own may be mounted as the root.
std::vector<fs::path> control_groups() {
  std::vector<fs::path> folders;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_unified = line.starts_with("0::");
    if (!is_unified && line.find(":pids:") == std::string::npos) continue;
    folders.emplace_back(is_unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/pids");
    const fs::path group = line.substr(line.find(':', line.find(':') + 1) + 1);
    for (const fs::path& part : group.relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

}  // namespace

TaskLimit read_task_limit() {
  const std::uint64_t own = read_process("/proc/self").threads;
  TaskLimit tightest{.limit = kUnlimited, .own = own};
  const auto consider = [&](std::uint64_t limit, std::uint64_t tasks, const char* remedy) {
    const std::uint64_t others = std::min(tasks - std::min(tasks, own), limit);
    if (limit - others < tightest.limit - tightest.others) tightest = {limit, others, own, remedy};
  };

  const std::uint64_t all = tasks_of_system();
  consider(number_in("/proc/sys/kernel/threads-max").value_or(kUnlimited), all,
           "sysctl kernel.threads-max");
  consider(number_in("/proc/sys/kernel/pid_max").value_or(kUnlimited), all,
           "sysctl kernel.pid_max");
  for (const fs::path& group : control_groups()) {
    if (const auto limit = number_in(group / "pids.max")) {
      consider(*limit, number_in(group / "pids.current").value_or(0),
               "TasksMax, --pids-limit or podPidsLimit");
    }
  }
  rlimit users{};
  getrlimit(RLIMIT_NPROC, &users);
  if (users.rlim_cur < kUnlimited && !is_real_root()) {
    // Far from the limit, the system's count will do for the user's, which is slow to find.
    const bool is_far = all > 0 && all < users.rlim_cur / 4;
    consider(users.rlim_cur, is_far ? all : tasks_of_user(), "ulimit -u or LimitNPROC");
  }
  return tightest;
}

}  // namespace penstock
