#include "pipeline/api/param.hpp"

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

Param&& Param::or_file() && {
  takes_file = true;
  return std::move(*this);
}

Param&& Param::appended() && {
  is_appended = true;
  return std::move(*this);
}

Param&& Param::check(std::function<std::string(const Setting&)> test) && {
  further_test = std::move(test);
  return std::move(*this);
}

}  // namespace penstock
