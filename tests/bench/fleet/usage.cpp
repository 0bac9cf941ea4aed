#include "tests/bench/fleet/usage.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "pipeline/api/log.hpp"

namespace penstock::bench {
namespace {

constexpr double kLeastCoresShown = 0.02;

}  // namespace

Usage::Usage(pid_t process) {
  const std::string folder = concat("/proc/", process);
  cpu_s_ = read_task(folder).cpu_s;
  long pages = 0;
  std::ifstream(folder + "/statm") >> pages >> pages;
  resident_mib_ = static_cast<double>((pages * sysconf(_SC_PAGESIZE)) >> 20);
  for (const auto& entry : std::filesystem::directory_iterator(folder + "/task"))
    threads_[entry.path().filename()] = read_task(entry.path());
}

Usage::Task Usage::read_task(const std::string& folder) {
  // The name is in brackets, and may hold any character. The times are fields 14 and 15.
  const std::string line = concat(std::ifstream(folder + "/stat").rdbuf());
  const std::size_t open = line.find('(');
  const std::size_t close = line.rfind(')');
  if (close == std::string::npos) return {};
  std::istringstream fields(line.substr(close + 1));
  std::string skipped;
  for (int field = 3; field < 14; ++field) fields >> skipped;
  double user = 0;
  double system = 0;
  fields >> user >> system;
  Task task{line.substr(open + 1, close - open - 1),
            (user + system) / static_cast<double>(sysconf(_SC_CLK_TCK))};
  // Threads that differ only in a number do the same work.
  std::erase_if(task.name, [](char letter) { return letter >= '0' && letter <= '9'; });
  return task;
}

Figures Usage::since(const Usage& earlier) const {
  const double seconds = to_seconds(time_ns_ - earlier.time_ns_);
  Figures figures;
  for (const auto& [id, thread] : threads_) {
    const auto before = earlier.threads_.find(id);
    const double before_s = before == earlier.threads_.end() ? 0 : before->second.cpu_s;
    figures["cores_of." + thread.name] += (thread.cpu_s - before_s) / seconds;
  }
  std::erase_if(figures, [](const auto& figure) { return figure.second < kLeastCoresShown; });
  figures["cores"] = (cpu_s_ - earlier.cpu_s_) / seconds;
  figures["threads"] = static_cast<double>(std::max(threads_.size(), earlier.threads_.size()));
  figures["host_mib"] = resident_mib_;
  return figures;
}

}  // namespace penstock::bench
