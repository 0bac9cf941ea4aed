#include <ostream>

#include "pipeline/device/gpu_refusal.hpp"
#include "service/commands/commands.hpp"
#include "service/version.hpp"

namespace penstock {
namespace {

std::vector<Finding> diagnose_gpus() {
  const GpuSurvey survey = survey_gpus();
  std::vector<Finding> findings;
  if (survey.toolkit.empty()) {
    findings.push_back({"CUDA build", false,
                        "install the CUDA Toolkit (12.1 or later), put nvcc on the PATH, delete "
                        "build/ and run scripts/build"});
  } else {
    findings.push_back(
        {"CUDA build", true,
         concat("CUDA ", survey.toolkit, ", for the architectures ", built_architectures())});
    findings.push_back({"NVIDIA driver", !survey.driver.empty(),
                        survey.driver.empty()
                            ? "install NVIDIA's driver; start a container with --gpus all"
                            : "supports CUDA " + survey.driver});
  }
  if (survey.gpus.empty()) findings.push_back({"GPU", false, survey.why_none});
  for (std::size_t i = 0; i < survey.gpus.size(); ++i) {
    const GpuSurvey::Gpu& gpu = survey.gpus[i];
    const std::string why = why_gpu_unusable(static_cast<int>(i));
    const std::string about = concat(gpu.model, ", ", gpu.memory_bytes >> 20,
                                     " MiB, compute capability ", gpu.capability);
    findings.push_back({concat("cuda:", i), why.empty(), why.empty() ? about : why});
  }
  findings.push_back({"cpu", true, "runs every built-in stage, with or without a GPU"});
  return findings;
}

void print_findings(std::ostream& out, const std::string& title,
                    const std::vector<Finding>& findings) {
  out << '\n' << title << '\n';
  for (const auto& [subject, present, detail] : findings) {
    out << (present ? "  ok       " : "  missing  ") << subject << (detail.empty() ? "" : ": ")
        << detail << '\n';
  }
}

}  // namespace

void print_doctor(std::ostream& out, const Registry& registry,
                  const std::vector<Finding>& plugins) {
  out << "penstock " << version() << '\n';
  print_findings(out, "Devices", diagnose_gpus());
  const auto print_types = [&](const std::string& kind, const auto& types) {
    for (const auto& [name, type] : types) {
      if (type.diagnose) print_findings(out, kind + name, type.diagnose());
    }
  };
  print_types("Source ", registry.sources());
  print_types("Stage ", registry.stages());
  print_types("Sink ", registry.sinks());
  if (!plugins.empty()) print_findings(out, "Plugins", plugins);
}

}  // namespace penstock
