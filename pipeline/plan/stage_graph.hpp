#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/api/registry.hpp"

namespace penstock {

inline constexpr std::size_t kMaxStages = 64;

/// For sets of stages, which are 64-bit words.
constexpr std::uint64_t stage_bit(int stage) {
  return std::uint64_t{1} << stage;
}

/// One stage as the configuration gives it.
struct StageSpec {
  std::string name;
  /// Null if the type or the parameters were refused already. What reads the stage is then not
  /// checked against it, so that one mistake gives one message.
  const StageType* type = nullptr;
  Setting params;  ///< Checked. Its `line` is the stage's.
  /// Stage names or "source". If empty: the stage above, or "source" for the first.
  std::vector<std::string> inputs;
  std::string key;                ///< For problems, such as `pipelines.yard.stages[1]`.
  std::uint32_t inputs_line = 0;  ///< 0 if `inputs` was not written.
};

/// A pipeline's stages, made and joined. Building one needs no device.
struct StageGraph {
  /// Stands for the source among a node's inputs.
  static constexpr int kSource = -1;

  struct Node {
    std::string name;
    const StageType* type = nullptr;
    Setting params;
    std::vector<int> inputs;
    std::shared_ptr<Stage> stage;
    Shape output;
    const DeviceStage* on_device = nullptr;  ///< One of these two is `stage`.
    const HostStage* on_host = nullptr;
    Needs needs;
    std::size_t segment = 0;
    std::optional<int> when;
    /// The stage whose record it gives again, with more to its objects. From `crop` up to such a
    /// stage, the one whose objects the rows are. Otherwise `kSource`.
    int repeats = kSource;
    bool is_read = false;  ///< Whether it is another stage's input.
  };

  /// Device stages that run over the same rows. The first runs over all of a job's items.
  struct Segment {
    std::vector<int> stages;
    /// An item enters only if it went through these segments...
    std::vector<std::size_t> after;
    /// ...and this stage's `when` lets it.
    std::optional<int> gated;
    /// If set, its rows are objects, which this stage chooses among those that `finder` has found.
    std::optional<int> cropper;
    int finder = kSource;
    std::uint32_t rows_per_item = 1;
  };

  /// Null if `specs` has problems, which are then added to `problems`.
  static std::optional<StageGraph> build(const Shape& source, const std::vector<StageSpec>& specs,
                                         std::vector<Problem>& problems);

  /// A stage of `node`'s type on its inputs. Throws `SettingError` if `params` do not work
  /// together.
  std::unique_ptr<Stage> make_stage(const Node& node, const Setting& params) const;

  /// Asks the stages again, since that may change as they open.
  void renew_needs();
  /// With what reads them, so that the stages with state need not wait for them.
  void put_uncaptured_last();

  /// Whether a device stage's rows are objects.
  bool is_per_object(const Node& each) const { return segments[each.segment].cropper.has_value(); }

  const Shape& shape_of(int input) const { return input == kSource ? source : node(input).output; }
  const Node& node(int index) const { return nodes[static_cast<std::size_t>(index)]; }

  Shape source;
  std::vector<Node> nodes;  ///< Each after all that it depends on.
  std::vector<Segment> segments;
};

}  // namespace penstock
