#include "tests/bench/fleet/service_log.hpp"

#include <deque>
#include <iostream>

#include "pipeline/api/log.hpp"

namespace penstock::bench {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLogEndLines = 12;

}  // namespace

void keep_logs(const ScratchFolder& folder, const fs::path& kept, const std::string& name) {
  fs::create_directories(kept);
  for (const char* file : {"service.toml", "service.log", "before.prom", "after.prom"}) {
    if (!fs::exists(folder.path(file))) continue;
    fs::copy_file(folder.path(file), kept / concat(name, '.', file),
                  fs::copy_options::overwrite_existing);
  }
}

void print_log_end(const std::string& text, const std::string& name) {
  std::deque<std::string> kept;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (!line.ends_with("it was stopped")) kept.push_back(line);
    if (kept.size() > kLogEndLines) kept.pop_front();
  }
  std::cerr << "The end of the service's log, in " << name << ":\n";
  for (const std::string& line : kept) std::cerr << "  " << line << '\n';
}

}  // namespace penstock::bench
