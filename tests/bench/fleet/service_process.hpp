#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "tests/bench/harness/trials.hpp"

namespace penstock::bench {

/// The path of `penstock`.
std::string service_program(const Context& context);

/// `penstock run` as a child process. It is killed if it outlives this object, or the thread that
/// made it. Only that thread uses it.
class ServiceProcess {
 public:
  /// All that it prints goes to `log_path`.
  ServiceProcess(const std::string& program, const std::string& config_path,
                 const std::string& log_path);
  ServiceProcess(const ServiceProcess&) = delete;
  ServiceProcess& operator=(const ServiceProcess&) = delete;
  ~ServiceProcess();

  pid_t pid() const { return pid_; }
  /// Sleeps. Throws as soon as the service ends.
  void let_run(double seconds);
  /// Sends SIGTERM. Throws unless the service then exits with status 0.
  void stop();
  bool has_ended();
  /// Once it has ended. Throws unless that was with status 0.
  void check_status() const;

 private:
  std::string how_it_ended() const;

  pid_t pid_;
  std::optional<int> status_;
};

}  // namespace penstock::bench
