#include "tests/bench/fleet/service_process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "pipeline/api/log.hpp"
#include "plugins/sources/descriptor.hpp"

namespace penstock::bench {

std::string service_program(const Context& context) {
  if (!context.fleet.program.empty()) return context.fleet.program;
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename("penstock");
}

ServiceProcess::ServiceProcess(const std::string& program, const std::string& config_path,
                               const std::string& log_path) {
  if (access(program.c_str(), X_OK) != 0)
    throw system_failure(SourceState::failed, "run " + program);
  const Descriptor log_file(open(log_path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644),
                            "write " + log_path);
  pid_ = fork();
  if (pid_ < 0) throw system_failure(SourceState::failed, "run " + program);
  if (pid_ > 0) return;
  // The parent has threads, so the child may make only system calls.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(log_file.get(), STDOUT_FILENO);
  dup2(log_file.get(), STDERR_FILENO);
  execl(program.c_str(), program.c_str(), "run", config_path.c_str(), nullptr);
  _exit(127);
}

ServiceProcess::~ServiceProcess() {
  if (has_ended()) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void ServiceProcess::let_run(double seconds) {
  const std::int64_t until_ns = steady_ns() + to_ns(seconds);
  while (!has_ended()) {
    const double left_s = to_seconds(until_ns - steady_ns());
    if (left_s <= 0) return;
    sleep_s(std::min(left_s, 0.1));
  }
  throw std::runtime_error("the service ended by itself, with " + how_it_ended());
}

void ServiceProcess::stop() {
  let_run(0);
  kill(pid_, SIGTERM);
  wait_until([this] { return has_ended(); }, steady_ns() + kDrainLimitNs,
             "the service did not stop on SIGTERM");
  check_status();
}

void ServiceProcess::check_status() const {
  if (status_ != 0) throw std::runtime_error("the service stopped with " + how_it_ended());
}

bool ServiceProcess::has_ended() {
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) == pid_) status_ = status;
  return status_.has_value();
}

std::string ServiceProcess::how_it_ended() const {
  const int status = status_.value_or(0);
  return WIFSIGNALED(status) ? concat("signal ", WTERMSIG(status))
                             : concat("status ", WEXITSTATUS(status));
}

}  // namespace penstock::bench
