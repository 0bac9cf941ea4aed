#include <gtest/gtest.h>

#include <stdexcept>

#include "tests/plugins/make_plugin.hpp"

namespace penstock {
namespace {

TEST(ModelStages, RefuseAGpuAndSayWhatToSet) {
  const Shape outputs{.kind = Kind::tensors,
                      .width = 64,
                      .height = 64,
                      .tensors = {{.dims = {6, 84}}, {.dims = {10}, .offset_bytes = 2016}}};
  for (const char* name : {"detect", "classify"}) {
    const StageType& type = builtin_types().stages().at(name);
    std::vector<Problem> problems;
    const auto made = type.make(
        ParamChecker("/", problems).check(type.params, Setting::Table{}, ""), {&outputs, 1});
    const auto& stage = dynamic_cast<const DeviceStage&>(*made);
    EXPECT_NO_THROW(stage.check_device(false)) << name;
    try {
      stage.check_device(true);
      ADD_FAILURE() << name << " took a GPU";
    } catch (const std::runtime_error& error) {
      EXPECT_TRUE(std::string(error.what()).ends_with(R"(set device = "cpu" on this pipeline)"));
    }
  }
}

}  // namespace
}  // namespace penstock
