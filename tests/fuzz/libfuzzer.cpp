// `penstock-fuzz TARGET FOLDER [OPTION...]` puts the target's examples in the folder, and runs
// libFuzzer on it. With no argument it lists the targets.

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "tests/fuzz/targets.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): it is libFuzzer's.
extern "C" int LLVMFuzzerRunDriver(int* argc, char*** argv,
                                   int (*try_one)(const std::uint8_t*, std::size_t));

int main(int argc, char** argv) {
  static bool (*check)(std::string_view);
  for (const penstock::fuzz::Target& target : penstock::fuzz::targets()) {
    if (argc == 1) std::cout << target.name << '\n';
    if (argc < 3 || target.name != argv[1]) continue;
    check = target.check;
    std::filesystem::create_directories(argv[2]);
    for (std::size_t i = 0; i < target.examples.size(); ++i) {
      std::ofstream(penstock::concat(argv[2], "/example-", i)) << target.examples[i];
    }
  }
  if (!check) return argc == 1 ? 0 : 2;
  argv[1] = argv[0];
  ++argv;
  --argc;
  return LLVMFuzzerRunDriver(&argc, &argv, [](const std::uint8_t* bytes, std::size_t size) {
    check({reinterpret_cast<const char*>(bytes), size});
    return 0;
  });
}
