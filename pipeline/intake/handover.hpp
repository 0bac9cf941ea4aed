#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <future>
#include <memory>
#include <vector>

#include "pipeline/intake/source_port.hpp"

namespace penstock {

/// Gives a running source new parameters, or a new pipeline, between two of its items.
///
///     the caller:          prepares ─► parks the ring ─► waits ───────────────────► frees the old
///     the delivery thread:                once at rest: `carry_over` ─► closes the rest ─►
///     `complete`
///
/// All that is slow or may fail comes first, while items still flow. Items that wait in the ring
/// stay there, and go through the new stages.
class Handover {
 public:
  /// See `Pipeline::adopt`.
  static bool run(SourcePort& source, Intake& to, const Setting& overrides,
                  std::chrono::milliseconds patience);

  // The delivery thread of the source's old pipeline, in this order.
  const Intake& target() const { return to_; }
  /// Whether the caller has stopped waiting. It is then forgotten.
  bool is_given_up() const { return phase_ == Phase::given_up; }
  /// Once the source is at rest, or has retired. After a true, the caller waits for `complete`.
  bool begin();
  /// Lets the new stages take over from the old. Returns the old stages that end.
  std::uint64_t carry_over();
  /// From here on the source is the new pipeline's.
  void complete();

 private:
  enum class Phase : std::uint8_t { waiting, begun, given_up };

  struct Rebinding {
    std::shared_ptr<Binding> old;
    std::unique_ptr<Binding> fresh;
  };

  /// How a new stage stands to the old ones.
  struct Lineage {
    int old = -1;  ///< The stage whose state would mean the same to it, if any.
    bool is_unchanged = false;
  };

  Handover(SourcePort& source, Intake& to, const Setting& overrides);

  Lineage lineage_of(std::size_t stage) const;
  /// Each returns the old stages that live on.
  std::uint64_t carry_host_stages();
  std::uint64_t carry_device_stages(Rebinding& binding) const;

  SourcePort& source_;
  const PipelinePlan& from_;
  Intake& to_;
  const CurrentStages::List before_;
  std::vector<Lineage> lineages_;  ///< By new stage.
  // The new stages' until `complete`, and then the old ones'.
  std::vector<StageLocal> host_locals_;
  std::vector<std::string_view> stage_names_;
  std::vector<Rebinding> bindings_;

  std::atomic<Phase> phase_{Phase::waiting};
  std::promise<void> done_;
};

}  // namespace penstock
