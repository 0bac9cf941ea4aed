#include <cmath>
#include <iomanip>
#include <ostream>

#include "service/commands/commands.hpp"
#include "service/config/keys.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

/// A type, or the keys that all of a kind take.
struct Section {
  std::string kind;
  std::string name;
  std::string about;
  const std::vector<Param>& params;
};

struct Row {
  std::string key;
  std::string values;
  std::string preset;  ///< As TOML; or empty.
  std::string help;
};

std::string number(double value) {
  return concat(std::setprecision(15), value);
}

std::string as_toml(const Setting& value) {
  if (!value.is_set()) return "";
  if (value.is<bool>()) return value.boolean() ? "true" : "false";
  if (value.is<std::string>()) return in_quotes(value.text());
  std::vector<std::string> parts;
  if (value.is<Setting::List>()) {
    for (const Setting& element : value.list()) parts.push_back(as_toml(element));
    return "[" + join(parts, ", ") + "]";
  }
  if (!value.is<Setting::Table>()) return number(value.real());
  for (const auto& [name, member] : value.table()) parts.push_back(name + " = " + as_toml(member));
  return "{" + join(parts, ", ") + "}";
}

/// Empty if there are none.
std::string bounds(const Param& param) {
  if (param.min == param.max) return number(param.min);
  if (std::isinf(param.max)) return std::isinf(param.min) ? "" : "at least " + number(param.min);
  if (std::isinf(param.min)) return "at most " + number(param.max);
  return number(param.min) + " to " + number(param.max);
}

/// Such as `list of 2 numbers, 0 to 1`.
std::string values_of(const Param& param, bool plural = false) {
  const std::string range = bounds(param);
  const char* ending = plural ? "s" : "";
  switch (param.type) {
    case ParamType::boolean:
      return "true or false";
    case ParamType::integer:
    case ParamType::real:
      return concat(param.type == ParamType::integer ? "whole " : "", "number", ending,
                    range.empty() ? "" : ", ", range);
    case ParamType::text:
      return concat("text", ending);
    case ParamType::path:
      return concat("path", ending);
    case ParamType::location:
      return "URI, path or glob";
    case ParamType::time:
      return "date and time";
    case ParamType::choice:
      return "`" + join(param.choices, "`, `") + "`";
    case ParamType::list:
      return concat("list", ending, " of ", range, range.empty() ? "" : " ",
                    values_of(param.members.front(), true), param.takes_single ? ", or one" : "",
                    param.takes_file ? ", or the path of a file" : "",
                    param.choices.empty() ? "" : ", or `" + join(param.choices, "`, `") + "`");
    case ParamType::table:
      return concat("table", ending);
    case ParamType::map:
      return concat("table", ending, " of ", values_of(param.members.front(), true));
    case ParamType::any:
      break;
  }
  return concat("value", ending);
}

void add_rows(const std::vector<Param>& params, const std::string& prefix, std::vector<Row>& rows) {
  for (const Param& param : params) {
    rows.push_back({prefix + param.name, values_of(param), as_toml(param.default_value),
                    concat(param.is_required ? "Required. " : "", param.help,
                           param.is_per_source ? " A source may override it." : "")});
    std::string path = prefix + param.name;
    const Param* inner = &param;
    for (; inner->type == ParamType::list; inner = &inner->members.front()) path += "[]";
    if (inner->type == ParamType::table) add_rows(inner->members, path + ".", rows);
  }
}

std::vector<Row> rows_of(const Section& section) {
  std::vector<Row> rows;
  add_rows(section.params, "", rows);
  return rows;
}

std::string about(const StageType& type) {
  std::vector<std::string> takes;
  takes.reserve(type.takes.size());
  for (const Kind kind : type.takes) takes.emplace_back(name_of(kind));
  return concat(type.help, "\nTakes ", join(takes, " or "), "; gives ", name_of(type.gives), '.',
                type.data.empty() ? "" : "\nIn its records' `data`: ", type.data);
}

std::vector<Section> sections_of(const Registry& registry) {
  std::vector<Section> all;
  all.push_back(
      {"Sources", "", "All sources, `[sources.NAME]`, and templates take these.", source_keys()});
  for (const auto& [name, type] : registry.sources()) {
    all.push_back(
        {"Source", name, concat(type.help, "\nGives ", name_of(type.gives), '.'), type.params});
  }
  all.push_back(
      {"Stages", "", "All stages, `[[pipelines.NAME.stages]]`, take these.", stage_keys()});
  for (const auto& [name, type] : registry.stages())
    all.push_back({"Stage", name, about(type), type.params});
  all.push_back({"Sinks", "", "All sinks, `[sinks.NAME]`, take these.", sink_keys()});
  for (const auto& [name, type] : registry.sinks())
    all.push_back({"Sink", name, type.help, type.params});
  return all;
}

void print_text(std::ostream& out, const Section& section) {
  out << section.kind << (section.name.empty() ? "" : " ") << section.name << '\n'
      << section.about << '\n';
  for (const auto& [key, values, preset, help] : rows_of(section)) {
    out << "  " << key << ": " << values << (preset.empty() ? "" : "; default ") << preset
        << "\n      " << help << '\n';
  }
  out << '\n';
}

std::string cell(std::string_view text) {
  std::string escaped;
  for (const char letter : text) escaped += letter == '|' ? "\\|" : std::string(1, letter);
  return escaped;
}

void print_markdown(std::ostream& out, const Section& section) {
  out << (section.name.empty() ? "\n## " + section.kind
                               : concat("\n### ", section.kind, " `", section.name, '`'))
      << "\n\n"
      << section.about << '\n';
  if (section.params.empty()) return;
  out << "\n| Key | Values | Default | Meaning |\n|---|---|---|---|\n";
  for (const auto& [key, values, preset, help] : rows_of(section)) {
    out << "| `" << key << "` | " << values << " | "
        << (preset.empty() ? "" : cell("`" + preset + "`")) << " | " << cell(help) << " |\n";
  }
}

}  // namespace

bool print_types(std::ostream& out, const Registry& registry, const std::string& name) {
  std::vector<std::string> known;
  bool found = false;
  for (const Section& section : sections_of(registry)) {
    if (!section.name.empty()) known.push_back(section.name);
    if (!name.empty() && section.name != name) continue;
    print_text(out, section);
    found = true;
  }
  if (!found) log(LogLevel::error, "unknown type ", in_quotes(name), suggest(name, known));
  return found;
}

void print_reference(std::ostream& out, const Registry& registry) {
  out << "# Reference\n\n"
         "Every key of the [configuration](configuration.md). This page is made from the types' "
         "own\n"
         "declarations: `build/penstock types --markdown > docs/reference.md`.\n";
  print_markdown(out, {"Service", "", "The table `[service]`.", service_keys()});
  print_markdown(out, {"Pipelines", "", "Each table `[pipelines.NAME]`.", pipeline_keys()});
  for (const Section& section : sections_of(registry)) print_markdown(out, section);
}

}  // namespace penstock
