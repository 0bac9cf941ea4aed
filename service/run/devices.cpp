#include "service/run/devices.hpp"

#include "pipeline/api/log.hpp"
#include "service/config/keys.hpp"
#include "service/text.hpp"

namespace penstock {

std::shared_ptr<Device> Devices::open(const std::string& name) {
  const std::optional<int> gpu = parse_gpu_index(name);
  std::shared_ptr<Device>& device = by_name_[gpu ? concat("cuda:", *gpu) : name];
  if (device) return device;
  if (name == "auto") {
    device = choose();
  } else {
    device = gpu ? open_cuda_device(*gpu) : open_cpu_device();
  }
  return device;
}

std::shared_ptr<Device> Devices::open_for(const PipelineConfig& pipeline,
                                          const ServiceConfig& service) {
  const std::string& name = pipeline.device.empty() ? service.device : pipeline.device;
  if (name != "auto" || pipeline.why_cpu_only.empty()) return open(name);
  if (kept_on_cpu_.insert(pipeline.name).second) {
    log(LogLevel::info, "device auto: took cpu for pipeline ", in_quotes(pipeline.name), ": ",
        pipeline.why_cpu_only);
  }
  return open("cpu");
}

std::shared_ptr<Device> Devices::choose() {
  const GpuSurvey survey = survey_gpus();
  if (survey.gpus.empty()) {
    log(LogLevel::info, "device auto: took cpu: ", survey.why_none);
    return open("cpu");
  }
  try {
    std::shared_ptr<Device> device = open("cuda");
    log(LogLevel::info, "device auto: took ", device->id());
    return device;
  } catch (const DeviceError& error) {
    log(LogLevel::warn, "device auto: took cpu: ", error.what());
    return open("cpu");
  }
}

}  // namespace penstock
