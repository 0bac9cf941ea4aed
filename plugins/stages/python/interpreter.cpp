#include "plugins/stages/python/interpreter.hpp"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

constexpr int kWorkersSocket = 3;

/// Ours, but without the libraries of a bundle, whose launcher says what the path was before.
std::vector<std::string> pythons_environment() {
  constexpr std::string_view kPath = "LD_LIBRARY_PATH=";
  constexpr std::string_view kHostPath = "PENSTOCK_HOST_LIBRARY_PATH=";
  std::vector<std::string> variables;
  for (char** each = environ; *each != nullptr; ++each) variables.emplace_back(*each);
  const auto host = std::ranges::find_if(
      variables, [&](const std::string& each) { return each.starts_with(kHostPath); });
  if (host == variables.end()) return variables;
  const std::string path = host->substr(kHostPath.size());
  std::erase_if(variables, [&](const std::string& each) { return each.starts_with(kPath); });
  if (!path.empty()) variables.push_back(concat(kPath, path));
  return variables;
}

/// Its standard output goes to `printed` too, since ours carries records.
pid_t spawn(std::string python, std::string file, int program, int printed, int socket) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, program, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, printed, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, printed, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, socket, kWorkersSocket);
  posix_spawn_file_actions_addclosefrom_np(&actions, kWorkersSocket + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  // In a group of its own, a Ctrl-C does not reach it while the service drains.
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

  std::string unbuffered = "-u";
  std::string from_input = "-";
  const std::array<char*, 5> arguments{python.data(), unbuffered.data(), from_input.data(),
                                       file.data(), nullptr};
  std::vector<std::string> variables = pythons_environment();
  std::vector<char*> environment(variables.size() + 1);
  std::ranges::transform(variables, environment.begin(),
                         [](std::string& each) { return each.data(); });
  pid_t process = 0;
  const int error = posix_spawn(&process, python.c_str(), &actions, &attributes, arguments.data(),
                                environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return process;
  throw std::runtime_error(concat("cannot start ", python, ": ",
                                  std::generic_category().message(error),
                                  "; install python3, or set venv"));
}

}  // namespace

std::string python_in(std::string venv) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets this variable.
  if (const char* active = std::getenv("VIRTUAL_ENV"); venv.empty() && active) venv = active;
  return (venv.empty() ? "/usr" : venv) + "/bin/python3";
}

Interpreter::Interpreter(const std::string& python, const std::string& file) {
  const Descriptor program(memfd_create("worker.py", MFD_CLOEXEC), "hold Python's program");
  const std::string_view text = worker_text();
  if (pwrite(program.get(), text.data(), text.size(), 0) != std::ssize(text)) {
    throw system_failure(SourceState::failed, "write Python's program");
  }
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  socket_.emplace(ends[0], "make a socket for Python");
  const Descriptor theirs(ends[1], "make a socket for Python");
  process_ = spawn(python, file, program.get(), printed_.writing_end(), theirs.get());
}

Interpreter::~Interpreter() {
  if (process_ != 0) reap();
}

int Interpreter::reap() {
  socket_.reset();
  const pid_t process = std::exchange(process_, 0);
  // Until it is waited for, its number cannot become that of another group.
  siginfo_t end{};
  for (int waited_ms = 0; waited_ms < 1000; waited_ms += 2) {
    if (waitid(P_PID, process, &end, WEXITED | WNOHANG | WNOWAIT) != 0) return 0;
    if (end.si_pid != 0) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  if (end.si_pid == 0 || end.si_status != 0) {
    kill(-process, SIGKILL);
    kill(process, SIGKILL);  // It may have left its group.
  }
  int status = 0;
  waitpid(process, &status, 0);
  return status;
}

void Interpreter::report_end() {
  const int status = reap();
  if (!WIFSIGNALED(status)) {
    throw std::runtime_error(concat("Python exited with status ", WEXITSTATUS(status)));
  }
  if (WTERMSIG(status) == SIGALRM)
    throw std::runtime_error("it took longer than timeout_s, so Python was ended");
  throw std::runtime_error(concat("Python was ended by signal ", WTERMSIG(status)));
}

void Interpreter::send_all(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(socket_.value().get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) report_end();
    bytes = bytes.subspan(std::max<ssize_t>(sent, 0));
  }
}

void Interpreter::send(std::string_view request, std::span<const std::byte> media) {
  const std::array lengths{static_cast<std::uint32_t>(request.size()),
                           static_cast<std::uint32_t>(media.size())};
  // In one piece, so that Python wakes once.
  std::string head(reinterpret_cast<const char*>(lengths.data()), sizeof lengths);
  head += request;
  send_all(std::as_bytes(std::span(head)));
  send_all(media);
}

std::string_view Interpreter::receive() {
  std::size_t end = received_.find('\n', taken_);
  while (end == std::string::npos) {
    received_.erase(0, std::exchange(taken_, 0));
    std::array<char, 65536> piece;
    const ssize_t count = recv(socket_.value().get(), piece.data(), piece.size(), 0);
    if (count == 0 || (count < 0 && errno != EINTR)) report_end();
    const std::size_t searched = received_.size();
    received_.append(piece.data(), std::max<ssize_t>(count, 0));
    end = received_.find('\n', searched);
  }
  const std::size_t start = std::exchange(taken_, end + 1);
  return std::string_view(received_).substr(start, end - start);
}

}  // namespace penstock
