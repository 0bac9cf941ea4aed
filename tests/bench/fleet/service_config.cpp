#include "tests/bench/fleet/service_config.hpp"

#include <filesystem>
#include <iomanip>

#include "pipeline/api/log.hpp"

namespace penstock::bench {

std::string service_table(const Context& context, const ServiceApi& api) {
  std::ostringstream text;
  text << "[service]\nlisten = " << std::quoted(api.address())
       << "\ntoken = " << std::quoted(api.token())
       << "\ndevice = " << std::quoted(context.device->id()) << '\n';
  for (const std::string& line : context.fleet.service_keys) text << line << '\n';
  if (!context.state_dir.empty()) {
    text << "state_dir = " << std::filesystem::absolute(context.state_dir) << '\n';
  }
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
