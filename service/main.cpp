#include <cstdio>
#include <cstdlib>

#include "pipeline/api/registry.hpp"
#include "service/commands/command_line.hpp"

int main(int argc, char** argv) {
  penstock::Registry registry;
  penstock::add_builtin_types(registry);
  const int status = penstock::run_command_line(argc, argv, registry);
#ifdef __SANITIZE_ADDRESS__
  return status;  // Leaks are looked for at exit.
#else
  // All that is ours has ended. The exit handlers of NVIDIA's libraries would run beside threads
  // that we cannot stop, and a crash there would make a clean run look failed.
  static_cast<void>(std::fflush(nullptr));
  std::_Exit(status);
#endif
}
