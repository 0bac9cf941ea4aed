#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "pipeline/plan/options.hpp"
#include "pipeline/plan/stage_graph.hpp"

// A checked configuration: plain values that compare by meaning and point to nothing that runs.

namespace penstock {

inline constexpr std::size_t kMaxConfigBytes = std::size_t{4} << 20;
/// In any one table, and so also the most sources.
inline constexpr std::size_t kMaxKeys = 4096;
inline constexpr std::size_t kMaxPipelines = 64;
inline constexpr std::size_t kMaxSinks = 64;
inline constexpr std::size_t kMaxShards = 1024;
inline constexpr std::size_t kMaxLabels = 32;
inline constexpr std::size_t kMaxNameBytes = 200;

enum class LogFormat : std::uint8_t { text, json };

struct ServiceConfig {
  std::string listen;
  std::string device;
  std::string token;
  std::string token_file;
  std::string state_dir;
  std::string shared_state_dir;  ///< As written, where `state_dir` becomes the shard's own.
  bool has_default_state_dir = false;
  std::vector<std::string> plugin_dirs;
  std::uint32_t shards = 1;
  std::size_t pinned_memory_mb = 0;
  std::size_t device_memory_mb = 0;  ///< 0 if it is not set.
  std::optional<std::uint32_t> decoder_sessions;
  std::optional<std::uint32_t> decoder_cores;
  LogLevel log_level = LogLevel::info;
  LogFormat log_format = LogFormat::text;

  bool has_token() const { return !token.empty() || !token_file.empty(); }

  bool operator==(const ServiceConfig&) const = default;
};

struct SourceConfig {
  std::string name;
  std::string type;
  std::string pipeline;
  std::map<std::string, std::string> labels;
  std::vector<std::string> cameras;
  std::uint32_t ring_slots = 0;
  std::optional<Overflow> overflow;
  std::size_t max_open = 0;  ///< 0 leaves it to the pipeline.
  bool resume = false;
  bool watch = false;
  std::int64_t settle_ns = 0;
  Setting params;
  Setting overrides;  ///< By stage name.
  bool enabled = true;

  // What the service acts on among `params`, by each one's `ParamRole`.
  std::string input_key;     ///< The parameter that takes `location`. Empty if the type has none.
  std::string location;      ///< Empty if it is not set.
  std::string description;   ///< What stands in its place. It may hold a password.
  std::string endless_by;    ///< The parameter that makes a file loop or be live, if one is true.
  bool loops = false;        ///< Whether that is one that loops.
  bool may_be_live = false;  ///< Whether it looks, before it is opened, as if it had no end.
  std::string
      start_time_key;  ///< The parameter for a file's start, if the service is to fill it in.
  std::vector<std::string> channel_names;
  std::vector<double> scale;

  /// Whether `location` is a path or a glob.
  bool names_files() const { return !location.empty() && location != "-" && !is_uri(location); }

  bool operator==(const SourceConfig&) const = default;
};

struct StageConfig {
  std::string name;
  std::string type;
  std::vector<std::string> inputs;  ///< As written, so it may be empty.
  Setting params;
  std::string key;  ///< Such as `pipelines.yard.stages[1]`.
  /// Of a stage that was not written: the one that implies it, whose key it shares.
  std::string implied_by;

  bool operator==(const StageConfig&) const = default;
};

struct PipelineConfig {
  std::string name;
  std::string device;  ///< Empty for the service's.
  Priority priority = Priority::normal;
  std::uint32_t lanes = 0;
  std::uint32_t max_batch = 0;
  Kind takes = Kind::video;
  std::uint32_t block = 0;
  std::vector<StageConfig> stages;
  std::string why_cpu_only;  ///< Names the first stage that refuses a GPU, if any does.

  bool operator==(const PipelineConfig&) const = default;
};

struct SinkConfig {
  std::string name;
  std::string type;
  std::set<std::pair<std::string, std::string>> inputs;  ///< Pipeline and stage.
  Setting::Table where;                                  ///< By dotted path; no nested tables.
  bool skip_empty = false;
  bool only_events = false;  ///< It has default inputs, and its type reads `Reads::events`.
  Setting params;

  bool operator==(const SinkConfig&) const = default;
};

struct Config {
  ServiceConfig service;
  std::vector<SourceConfig> sources;  ///< The enabled ones.
  std::vector<PipelineConfig> pipelines;
  std::vector<SinkConfig> sinks;

  // For sources that are added later.
  std::set<std::string> source_names;  ///< The disabled ones too.
  Setting templates;
  std::string folder;

  std::string stamp;  ///< The file's, from before it was read.
};

/// Opens no other file, and no device. Null if there are `problems`, which come sorted by line.
std::optional<Config> load_config(const std::string& path, const Registry& registry,
                                  std::vector<Problem>& problems);

/// Such as `yard.toml:14: sources.gate.uri: is required`.
std::string describe(const std::string& path, const Problem& problem);

/// Makes the stages of a pipeline that `load_config` gave.
StageGraph build_graph(const PipelineConfig& pipeline, const Registry& registry);

}  // namespace penstock
