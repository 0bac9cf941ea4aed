#include "pipeline/deliver/parcel.hpp"

#include <algorithm>

#include "pipeline/deliver/claim_ahead.hpp"

namespace penstock {

void Closing::apply(const StageGraph::Node& node, SourceLocal* local, Emitter& emitter) const {
  if (interrupts) node.stage->interrupt(local, *interrupts, emitter);
  if (node.on_device ? finishes_device : finishes_host) node.stage->finish(local, emitter);
}

Parcel::Parcel(const StageGraph& graph)
    : spent_ns(graph.nodes.size()), writers_(graph.nodes.size() + 1) {
  // How much a parcel gets depends on timing, so each starts with room for the usual most.
  constexpr std::size_t kSteps = 128;
  constexpr std::size_t kRecordBytes = 64;
  steps.reserve(kSteps);
  ranges_.reserve(kSteps * writers_.size());
  inputs.reserve(kMaxStageInputs);
  for (std::size_t stage = 0; stage < graph.nodes.size(); ++stage) {
    if (gives_records(graph.nodes[stage].output.kind))
      writers_[stage + 1].reserve(kSteps * kRecordBytes);
  }
}

void Parcel::clear() {
  steps.clear();
  errors.clear();
  times_stages = false;
  ranges_.clear();
  for (DataWriter& writer : writers_) writer.clear();
}

void Parcel::fetch(std::size_t step) const {
  if (step >= steps.size()) return;
  claim_lines(&steps[step], sizeof(Step));
  for (std::size_t writer = 0; writer < width_; ++writer) {
    const auto [begin, end] = ranges_[step * width_ + writer];
    if (begin == end) continue;
    claim_lines(writers_[writer].bytes().data() + begin, std::min(end - begin, kAheadBytes));
  }
}

void Parcel::fail(std::size_t step, int stage, std::string_view cause) {
  if (stage == kHealth) return;
  steps[step].failed_stages |= stage_bit(stage);
  errors.push_back({stage, std::string(cause)});
}

bool Parcel::inherits_failure(std::size_t step, int stage, const StageGraph::Node& node) {
  std::uint64_t& failed = steps[step].failed_stages;
  const auto has_failed = [&](int input) { return input >= 0 && (failed & stage_bit(input)) != 0; };
  if (failed == 0 || std::ranges::none_of(node.inputs, has_failed)) return false;
  failed |= stage_bit(stage);
  return true;
}

}  // namespace penstock
