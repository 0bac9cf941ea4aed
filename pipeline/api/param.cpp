#include "pipeline/api/param.hpp"

#include <stdexcept>
#include <utility>

namespace penstock {
namespace {

Param declare(ParamType type, std::string name, std::string help, std::vector<Param> members = {}) {
  Param param;
  param.type = type;
  param.name = std::move(name);
  param.help = std::move(help);
  param.members = std::move(members);
  return param;
}

/// What `param` would have to be for `role`, or null if it is that.
const char* wanted_for(ParamRole role, const Param& param) {
  const auto unless = [&](ParamType type, const char* name) {
    return param.type == type ? nullptr : name;
  };
  const auto unless_list_of = [&](ParamType type, const char* name) {
    return param.type == ParamType::list && param.members.front().type == type ? nullptr : name;
  };
  switch (role) {
    case ParamRole::input:
      return unless(ParamType::location, "a location");
    case ParamRole::description:
    case ParamRole::number_field:
      return unless(ParamType::text, "text");
    case ParamRole::loop:
    case ParamRole::live:
      return unless(ParamType::boolean, "a boolean");
    case ParamRole::start_time:
      return unless(ParamType::time, "a time");
    case ParamRole::channel_names:
      return unless_list_of(ParamType::text, "a list of texts");
    case ParamRole::scale:
      return unless_list_of(ParamType::real, "a list of reals");
    case ParamRole::credential:
    case ParamRole::authorities:
    case ParamRole::program:
      return unless(ParamType::path, "a path");
    case ParamRole::none:
    case ParamRole::start_time_origin:
      break;
  }
  return nullptr;
}

}  // namespace

Param Param::boolean(std::string name, std::string help) {
  return declare(ParamType::boolean, std::move(name), std::move(help));
}

Param Param::integer(std::string name, std::string help) {
  return declare(ParamType::integer, std::move(name), std::move(help));
}

Param Param::real(std::string name, std::string help) {
  return declare(ParamType::real, std::move(name), std::move(help));
}

Param Param::text(std::string name, std::string help) {
  return declare(ParamType::text, std::move(name), std::move(help));
}

Param Param::path(std::string name, std::string help) {
  return declare(ParamType::path, std::move(name), std::move(help));
}

Param Param::location(std::string name, std::string help) {
  return declare(ParamType::location, std::move(name), std::move(help));
}

Param Param::time(std::string name, std::string help) {
  return declare(ParamType::time, std::move(name), std::move(help));
}

Param Param::any(std::string name, std::string help) {
  return declare(ParamType::any, std::move(name), std::move(help));
}

Param Param::choice(std::string name, std::string help, std::vector<std::string> choices) {
  Param param = declare(ParamType::choice, std::move(name), std::move(help));
  param.choices = std::move(choices);
  return param;
}

Param Param::list(std::string name, std::string help, Param element) {
  return declare(ParamType::list, std::move(name), std::move(help), {std::move(element)});
}

Param Param::table(std::string name, std::string help, std::vector<Param> fields) {
  return declare(ParamType::table, std::move(name), std::move(help), std::move(fields));
}

Param Param::map(std::string name, std::string help, Param element) {
  return declare(ParamType::map, std::move(name), std::move(help), {std::move(element)});
}

Param&& Param::preset(Setting value) && {
  default_value = std::move(value);
  return std::move(*this);
}

Param&& Param::required() && {
  is_required = true;
  return std::move(*this);
}

Param&& Param::range(double low, double high) && {
  min = low;
  max = high;
  return std::move(*this);
}

Param&& Param::per_source() && {
  is_per_source = true;
  return std::move(*this);
}

Param&& Param::secret() && {
  is_secret = true;
  return std::move(*this);
}

Param&& Param::or_single() && {
  takes_single = true;
  return std::move(*this);
}

Param&& Param::with_companions(
    std::function<std::vector<std::string>(const std::string& path)> list) && {
  companions = std::move(list);
  return std::move(*this);
}

Param&& Param::or_file() && {
  takes_file = true;
  return std::move(*this);
}

Param&& Param::or_one_of(std::vector<std::string> names) && {
  choices = std::move(names);
  return std::move(*this);
}

Param&& Param::appended() && {
  is_appended = true;
  return std::move(*this);
}

Param&& Param::as(ParamRole meaning) && {
  if (const char* wanted = wanted_for(meaning, *this)) {
    throw std::invalid_argument("the parameter \"" + name + "\" must be " + wanted +
                                " for its role");
  }
  role = meaning;
  return std::move(*this);
}

Param&& Param::selects_by(std::string key) && {
  selected_key = std::move(key);
  return std::move(*this);
}

Param&& Param::check(std::function<std::string(const Setting&)> test) && {
  further_test = std::move(test);
  return std::move(*this);
}

}  // namespace penstock
