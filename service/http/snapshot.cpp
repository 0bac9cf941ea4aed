#include "service/http/snapshot.hpp"

#include <algorithm>

#include "service/http/query.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t kMinWidth = 16;
constexpr std::uint32_t kMaxWidth = 16384;
constexpr auto kPatience = 10s;
constexpr auto kLook = 100ms;

struct Target {
  std::shared_ptr<Attachment> source;
  bool is_video = false;
  bool is_paused = false;
};

Target find_target(const Control& control, const std::string& name) {
  Target target;
  control.inspect([&](const Running& running) {
    for (const WatchedSource& each : running.sources) {
      if (each.attachment->info().name == name) target.source = each.attachment;
    }
    if (!target.source) return;
    const auto pipeline =
        std::ranges::find(running.pipelines, target.source->info().pipeline, &Pipeline::name);
    if (pipeline == running.pipelines.end()) return;
    target.is_video = (*pipeline)->graph().source.kind == Kind::video;
    target.is_paused = (*pipeline)->stats().paused;
  });
  return target;
}

}  // namespace

std::string snapshot_jpeg(const Control& control, const std::string& name, const Pairs& query) {
  std::uint32_t width = kMaxWidth;
  bool annotated = true;
  for (const auto& [key, value] : query) {
    if (key == "width") width = number_parameter(key, value, kMinWidth, kMaxWidth);
    if (key == "annotated") annotated = flag_parameter(key, value);
    // Any other key is let be: dashboards add one of their own to get past caches.
  }
  const Target target = find_target(control, name);
  const std::string subject = "source " + in_quotes(name);
  if (!target.source) throw Refusal(404, "unknown " + subject);
  if (!target.is_video) throw Refusal(404, subject + " gives no video");
  const auto no_frame = [&](const auto&... cause) {
    return Refusal(503, concat("no frame from ", subject, ": ", cause...));
  };
  if (target.is_paused) throw no_frame("its pipeline is paused");

  const std::shared_future<Snapshot> next = target.source->snapshot();
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (next.wait_for(kLook) != std::future_status::ready) {
    const SourceState state = target.source->stats().state;
    if (state != SourceState::up && state != SourceState::connecting) {
      throw no_frame("its state is ", name_of(state));
    }
    if (control.is_stopping()) throw Refusal(503, "stopping");
    if (std::chrono::steady_clock::now() > deadline) {
      throw no_frame("none came within ", kPatience.count(), " s");
    }
  }
  if (!next.get().frame) throw no_frame("its state is ", name_of(target.source->stats().state));
  return control.registry.encode_jpeg(next.get(), target.source->info(), width, annotated);
}

}  // namespace penstock
