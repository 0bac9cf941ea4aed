#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/api/setting.hpp"

namespace penstock {

enum class ParamType : std::uint8_t {
  boolean,
  integer,
  real,
  text,
  path,      ///< Text; a relative one starts at the configuration's folder.
  location,  ///< A URI, `-`, or a path as above, which may be a glob.
  time,      ///< Written as an RFC 3339 date and time; a plugin gets nanoseconds since the epoch.
  choice,
  list,
  table,  ///< With the fields declared.
  map,    ///< With any keys, and values of one kind.
  any,
};

/// What a parameter means to the service, which never goes by a parameter's name.
enum class ParamRole : std::uint8_t {
  none,

  // Among a source's own parameters.
  /// The `location` that it reads. The service expands a glob in it, and offers `resume` and
  /// `watch`, for which each reading of a file must give the same items.
  input,
  /// Text that stands in place of the input and may open anything, so it is refused over HTTP.
  description,
  loop,  ///< A boolean: the file is played again and again.
  live,  ///< A boolean: the input is a camera or a stream.
  /// A `time`. If it is not set, the service gives a file the same one at each reading.
  start_time,
  start_time_origin,  ///< If it is set, the source finds its start time itself.
  channel_names,      ///< A list of texts, for `SourceInfo`.
  scale,              ///< A list of reals, for `SourceInfo`.

  // Paths of any type. A change to the file starts a reload.
  credential,   ///< A password, a key or one's own certificate.
  authorities,  ///< Whom to trust. It proves nothing, so it may be used with any host.
  program,      ///< Code of the user's.

  /// Of a stage or a sink: text that is a field path to numbers in the records that it reads.
  number_field,
};

/// The one declaration of a parameter. Validation, `penstock types` and the reference read it.
///
///     Param::integer("width", "Width of the output in pixels.").range(1, 8192).preset(640)
struct Param {
  static Param boolean(std::string name, std::string help);
  static Param integer(std::string name, std::string help);
  static Param real(std::string name, std::string help);
  static Param text(std::string name, std::string help);
  static Param path(std::string name, std::string help);
  static Param location(std::string name, std::string help);
  static Param time(std::string name, std::string help);
  static Param any(std::string name, std::string help);
  static Param choice(std::string name, std::string help, std::vector<std::string> choices);
  static Param list(std::string name, std::string help, Param element);
  static Param table(std::string name, std::string help, std::vector<Param> fields);
  static Param map(std::string name, std::string help, Param element);

  /// The default.
  Param&& preset(Setting value) &&;
  Param&& required() &&;
  /// Inclusive bounds of a number, or of a list's length.
  Param&& range(double low, double high) &&;
  /// A source may override this stage parameter. It must not change a shape.
  Param&& per_source() &&;
  /// The value never appears in a message.
  Param&& secret() &&;
  /// A single value stands for a list of one.
  Param&& or_single() &&;
  /// Text in place of a list is the path of a file, which the plugin reads.
  Param&& or_file() &&;
  /// One of these texts may stand in place of a list.
  Param&& or_one_of(std::vector<std::string> names) &&;
  /// The file at this path may name others, which `list` gives. A reload takes up a change to any.
  Param&& with_companions(std::function<std::vector<std::string>(const std::string& path)> list) &&;
  /// A sink adds to the file at this path, so it must not be one that a source reads. `{source}`
  /// in it stands for each source's name.
  Param&& appended() &&;
  /// Throws `std::invalid_argument` if the role needs another type of value.
  Param&& as(ParamRole meaning) &&;
  /// Only records that have this parameter's value under `key` are read, by the `number_field`
  /// parameters of the same table.
  Param&& selects_by(std::string key) &&;
  /// A further test of a value that has the right type: it returns the complaint, or "".
  Param&& check(std::function<std::string(const Setting&)> test) &&;

  std::string name;
  std::string help;
  ParamType type = ParamType::any;
  ParamRole role = ParamRole::none;
  std::string selected_key;
  Setting default_value;
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
  std::vector<std::string> choices;
  std::vector<Param> members;  ///< A table's fields, or the one element of a list or map.
  std::function<std::string(const Setting&)> further_test;
  std::function<std::vector<std::string>(const std::string&)> companions;
  bool is_required = false;
  bool is_per_source = false;
  bool is_secret = false;
  bool takes_single = false;
  bool takes_file = false;
  bool is_appended = false;
};

/// Something wrong in a configuration.
struct Problem {
  std::uint32_t line = 0;
  std::string key;  ///< The whole path, such as `pipelines.yard.stages[1].width`.
  std::string message;
};

/// Checks settings against declarations, and goes on after a problem so that all are reported.
class ParamChecker {
 public:
  /// Relative paths start at `folder`. `problems` must outlive the checker.
  ParamChecker(std::string folder, std::vector<Problem>& problems);

  /// Returns `given` as plugins read it: defaults filled in, paths absolute, times and reals
  /// converted. A value with a problem gives way to its default. `key` is the table's own path.
  Setting check(std::span<const Param> params, const Setting& given, const std::string& key);

  /// The same for a source's values for one stage: no defaults, and `per_source` parameters only.
  Setting check_overrides(std::span<const Param> params, const Setting& given,
                          const std::string& key);

 private:
  Setting check_members(std::span<const Param> params, const Setting& given,
                        const std::string& key);
  Setting check_value(const Param& param, const Setting& given, const std::string& key);
  Setting convert(const Param& param, const Setting& given, const std::string& key);
  Setting convert_list(const Param& param, const Setting& given, const std::string& key);
  Setting convert_text(const Param& param, const Setting& given, const std::string& key);
  Setting refuse(const Setting& given, const std::string& key, std::string message);

  std::string folder_;
  std::vector<Problem>& problems_;
};

/// Whether a `location` is a URI rather than a path.
bool is_uri(std::string_view location);

/// The end of a message about an unknown name: `; did you mean "width"?`, or "" if none is near.
std::string suggest(std::string_view unknown, std::span<const std::string> known);

}  // namespace penstock
