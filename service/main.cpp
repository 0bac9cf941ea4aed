#include "pipeline/api/registry.hpp"
#include "service/commands/command_line.hpp"

int main(int argc, char** argv) {
  penstock::Registry registry;
  penstock::add_builtin_types(registry);
  return penstock::run_command_line(argc, argv, registry);
}
