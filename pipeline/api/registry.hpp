#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pipeline/api/fields.hpp"
#include "pipeline/api/param.hpp"
#include "pipeline/api/shape.hpp"
#include "pipeline/api/sink.hpp"
#include "pipeline/api/source.hpp"
#include "pipeline/api/stage.hpp"

// Each `make` gets checked parameters, opens nothing, and throws `SettingError` if they do not work
// together. That is how `penstock validate` runs it with no GPU and no camera.

namespace penstock {

/// A line of `penstock doctor`.
struct Finding {
  std::string subject;
  bool present = false;
  std::string detail;  ///< What was found, or how to get it.
};

struct SourceType {
  std::string name;
  std::string help;
  std::vector<Param> params;  ///< Beside those that all sources take.
  Kind gives = Kind::video;
  std::function<std::unique_ptr<Source>(const Setting& params)> make;
  /// Optional: what this machine has of the things that the type needs.
  std::function<std::vector<Finding>()> diagnose;
  /// Optional, and asked of a source that has no `ParamRole::input` set: whether it looks, before
  /// it is opened, as if it will end. Otherwise it is taken to be live.
  std::function<bool(const Setting& params)> ends_by_itself;
  /// Optional: the format of its samples, if its parameters alone settle that.
  std::function<std::optional<BlockFormat>(const Setting& params)> stated_format;
  /// Optional: another file that holds the same input as this one, or "". A glob that matches both
  /// reads only that.
  std::function<std::string(const std::string& path)> other_half;
};

struct StageType {
  std::string name;
  std::string help;
  std::vector<Param> params;
  /// The kinds that an input may have. A device stage that takes `objects` reads their results.
  std::vector<Kind> takes;
  std::size_t max_inputs = 1;
  Kind gives = Kind::values;
  /// The fields of `data` in its records, for the reference.
  std::string data;
  /// Optional: the same for `validate`. Without it, its records may hold anything. The service adds
  /// `stale` and `damaged` to a device stage's.
  std::function<Fields(const FieldsContext& context)> fields;
  /// What its input's objects must have.
  ObjectParts reads;
  /// If anything: it gives its input's objects again, with this added, so pictures draw only its
  /// own. Behind `crop`, it adds `attributes` or `embedding` through `DeviceStage::report_object`.
  ObjectParts adds;
  /// It only remarks on its inputs, which stay results for the sink of a configuration that has
  /// none. It is also told what they `restate`.
  bool only_remarks = false;
  /// Its `bind` needs no device, so `validate` tries it on each `SourceType::stated_format`.
  bool binds_unopened = false;
  std::function<std::unique_ptr<Stage>(const Setting& params, std::span<const Shape> inputs)> make;
  std::function<std::vector<Finding>()> diagnose;  ///< As a source type's.
  /// Optional, for a type that does not take video: the stage that is put before one that reads a
  /// video source, as a table with its `type` and keys. That also takes over its `when`. It is not
  /// set if no stage would help, and it throws `SettingError` if it cannot be known.
  std::function<Setting(const Setting& params)> implies;
};

struct SinkType {
  std::string name;
  std::string help;
  std::vector<Param> params;  ///< Beside those that all sinks take.
  std::function<std::unique_ptr<Sink>(const Setting& params)> make;
  std::function<std::vector<Finding>()> diagnose;  ///< As a source type's.

  /// `results` are the stages that no other reads. `objects` are all that give objects, or in a
  /// pipeline with none, its results. `events` are the results' records with an `event` or objects.
  /// `all_events` are health, the results, and every other stage that may give an `event`.
  enum class Reads : std::uint8_t { results_and_health, results, objects, events, all_events };
  Reads by_default = Reads::results_and_health;  ///< If it has no `inputs`.
  /// What it gives to `SinkHost::announce`. By default, anything.
  Fields announces;

  using RecordTest = std::function<bool(const Record&)>;
  /// Optional: which records of its inputs it is offered, given the test that `where` and the like
  /// have made, which is empty if all pass. Delivery threads run the result.
  std::function<RecordTest(RecordTest configured)> accepts;
};

/// Makes a JPEG file of a snapshot, upright and at most `max_width` wide, with its objects, lines
/// and zones drawn on if `annotated`. Any thread may call it.
using JpegEncoder = std::function<std::string(const Snapshot& snapshot, const SourceInfo& source,
                                              std::uint32_t max_width, bool annotated)>;

/// Adds `when` and `at_least_every_s`. A device stage that declares them can be gated.
std::vector<Param> with_gate(std::vector<Param> params);

/// Filled at start-up and only read afterwards. It outlives all that is made from it.
class Registry {
 public:
  template <class Type>
  using ByName = std::map<std::string, Type, std::less<>>;

  // Each throws if the name is taken.
  void add(SourceType type);
  void add(StageType type);
  void add(SinkType type);

  const ByName<SourceType>& sources() const { return sources_; }
  const ByName<StageType>& stages() const { return stages_; }
  const ByName<SinkType>& sinks() const { return sinks_; }

  // What the HTTP routes share with the sinks. `add_builtin_types` sets them.
  JpegEncoder encode_jpeg;
  /// Those of the built-in `video` source, if that has been added.
  std::shared_ptr<Decoders> decoders;
  std::vector<DecoderStats> decoder_stats() const {
    return decoders ? decoders->stats() : std::vector<DecoderStats>();
  }

 private:
  ByName<SourceType> sources_;
  ByName<StageType> stages_;
  ByName<SinkType> sinks_;
};

/// Defined by the plugins layer.
void add_builtin_types(Registry& registry);

}  // namespace penstock
