#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "service/config/config.hpp"

// The steps of `load_config`. Each goes on after a problem, and keeps quiet about what an earlier
// problem has made unknowable.

namespace penstock {

/// A source's, stage's or sink's table, split into the keys that all take and its type's.
template <class Type>
struct TypedTable {
  const Type* type = nullptr;  ///< Null if it is missing or unknown.
  Setting common;
  Setting params;
  bool can_make = false;  ///< Whether `type` is known, and `params` had no problem.
};

/// What the steps share.
class Reading {
 public:
  Reading(const Registry& types, const std::string& folder, std::vector<Problem>& found)
      : registry(types), problems(found), checker(folder, found) {}

  void refuse(const Setting& where, const std::string& key, const std::string& message);
  void check_name_of(const Setting& table, const std::string& key, const std::string& name);

  /// Runs a type's `make`, and turns what it throws into a problem in `params`.
  void try_make(const Setting& params, const std::string& key, const std::function<void()>& make);

  /// `noun` is `source`, `stage` or `sink`.
  template <class Type>
  TypedTable<Type> check_typed(const Registry::ByName<Type>& types, const char* noun,
                               std::span<const Param> common, const Setting& given,
                               const std::string& key) {
    TypedTable<Type> table;
    if (const Setting& name = given["type"]; name.is<std::string>()) {
      if (const auto found = types.find(name.text()); found != types.end()) {
        table.type = &found->second;
      } else {
        refuse_name(name, key + ".type", concat(noun, " type"), name.text(), names_in(types));
      }
    }
    table.common = check_common(common, given, key);
    if (!table.type) return table;
    const std::size_t before = problems.size();
    table.params = check_own(table.type->params, common, given, key);
    table.can_make = problems.size() == before;
    return table;
  }

  /// Such as `unknown pipeline "yrad"; did you mean "yard"?`.
  void refuse_name(const Setting& where, const std::string& key, const std::string& noun,
                   const std::string& name, std::span<const std::string> known);

  /// Of a map, or of a setting's table.
  template <class Pairs>
  static std::vector<std::string> names_in(const Pairs& pairs) {
    std::vector<std::string> names;
    names.reserve(pairs.size());
    for (const auto& pair : pairs) names.push_back(pair.first);
    return names;
  }

  const Registry& registry;
  std::vector<Problem>& problems;
  ParamChecker checker;

 private:
  Setting check_common(std::span<const Param> common, const Setting& given, const std::string& key);
  /// Of the keys in the table `given` that are not `common`.
  Setting check_own(std::span<const Param> own, std::span<const Param> common, const Setting& given,
                    const std::string& key);
  /// In the order declared, so that the order written plays no part in a comparison.
  static Setting members_named(std::span<const Param> params, const Setting& table);
};

inline std::uint32_t count_or_zero(const Setting& value) {
  return value.is_set() ? static_cast<std::uint32_t>(value.integer()) : 0;
}

/// The name of the first of `params` that has `role`, or "".
inline std::string key_of(ParamRole role, std::span<const Param> params) {
  const auto param = std::ranges::find(params, role, &Param::role);
  return param == params.end() ? "" : param->name;
}

/// The checked value of the choice `name`, as the enum whose order the choices have.
template <class Enum>
Enum choice_of(std::span<const Param> params, const Setting& table, std::string_view name) {
  const auto& choices = std::ranges::find(params, name, &Param::name)->choices;
  return static_cast<Enum>(std::ranges::find(choices, table[name].text()) - choices.begin());
}

struct SourceDraft {
  SourceConfig config;  ///< `pipeline` is empty if it is not known; `overrides` starts unchecked.
  const SourceType* type = nullptr;
  Setting table;  ///< With its template's keys.
};

struct PipelineDraft {
  PipelineConfig config;
  std::optional<StageGraph> graph;  ///< Null if the stages have problems.
  bool stages_are_known = true;     ///< Each by name and type, that is.
};

/// The file's `templates`.
class Templates {
 public:
  /// `templates` must outlive this object.
  explicit Templates(const Setting& templates);

  /// `table` over its template, and that over its own. Not set if one of them is unknown.
  Setting apply(Reading& reading, const Setting& table, const std::string& key);

  /// Of the problems from index `first` on, which lie under `key`: gives those that were written in
  /// a template that template's key, so that one mistake is one problem however many sources use
  /// it.
  void take_blame(Reading& reading, std::size_t first, const std::string& key) const;

  /// Checks those that `apply` has not met, as far as that can be done without a source.
  void check_unused(Reading& reading);

 private:
  void note_lines(const Setting& value, const std::string& name);

  const Setting& templates_;
  std::map<std::uint32_t, std::string> by_line_;
  std::set<std::string> used_;
};

/// `table` has its template's keys, and `pipelines` a key for each pipeline.
SourceDraft read_source(Reading& reading, const std::string& name, const Setting& table,
                        const Setting& pipelines);

/// `file` is the file's checked top level.
std::vector<SourceDraft> read_sources(Reading& reading, Templates& templates, const Setting& file);

PipelineDraft read_pipeline(Reading& reading, const std::string& name, const Setting& given,
                            std::span<const SourceDraft> sources);

/// Returns a source's `stages`, checked. `graph` is null if the stages have problems.
Setting read_overrides(Reading& reading, const Setting& given, const std::string& key,
                       const PipelineConfig& pipeline, const StageGraph* graph,
                       bool stages_are_known = true);

SinkConfig read_sink(Reading& reading, const std::string& name, const Setting& given,
                     std::span<const PipelineDraft> pipelines,
                     std::span<const SourceConfig> sources);

/// For a configuration that has none.
SinkConfig default_sink(Reading& reading, std::span<const PipelineDraft> pipelines);

}  // namespace penstock
