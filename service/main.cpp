#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "pipeline/api/registry.hpp"
#include "service/commands/command_line.hpp"
#include "service/run/signals.hpp"

namespace {

/// The next file opened would take a closed stream's number, and so get the log or the records.
/// Writing to the stand-in fails, as it would have.
void fill_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

}  // namespace

int main(int argc, char** argv) {
  fill_closed_streams();
  penstock::Registry registry;
  penstock::add_builtin_types(registry);
  const int status = penstock::run_command_line(argc, argv, registry);
#ifdef __SANITIZE_ADDRESS__
  return status;  // Leaks are looked for at exit.
#else
  // All that is ours has ended. The exit handlers of NVIDIA's libraries would run beside threads
  // that we cannot stop, and a crash there would make a clean run look failed.
  static_cast<void>(std::fflush(nullptr));
  penstock::exit_after_log(status);
#endif
}
