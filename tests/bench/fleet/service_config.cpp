#include "tests/bench/fleet/service_config.hpp"

#include <filesystem>
#include <iomanip>

#include "pipeline/api/log.hpp"

namespace penstock::bench {

std::string service_table(const Context& context, const ServiceApi& api,
                          const ScratchFolder& folder) {
  namespace fs = std::filesystem;
  const fs::path state = folder.path("state");
  const fs::path plans = fs::absolute(context.state_dir) / "plans";
  fs::create_directories(plans);
  fs::create_directory(state);
  fs::create_directory_symlink(plans, state / "plans");
  std::ostringstream text;
  text << "[service]\nlisten = " << std::quoted(api.address())
       << "\ntoken = " << std::quoted(api.token())
       << "\ndevice = " << std::quoted(context.device->id()) << "\nstate_dir = " << state << '\n';
  for (const std::string& line : context.fleet.service_keys) text << line << '\n';
  return text.str();
}

std::string detector_stages(const std::string& pipeline, int side, bool in_halves) {
  const std::string stage = concat("\n[[pipelines.", pipeline, ".stages]]\n");
  std::ostringstream text;
  text << stage << "type = \"preprocess\"\nwidth = " << side << "\nheight = " << side
       << "\nfit = \"letterbox\"\ndtype = " << std::quoted(in_halves ? "f16" : "f32")
       << "\nscale = 0.00392157\n";
  text << stage << "type = \"infer\"\nmodel = \"detector.onnx\"\n";
  text << stage << "type = \"detect\"\n";
  return text.str();
}

}  // namespace penstock::bench
