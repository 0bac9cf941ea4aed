#include <algorithm>
#include <cctype>
#include <cmath>
#include <ctime>
#include <filesystem>
#include <iomanip>
#include <numeric>
#include <optional>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/api/param.hpp"

namespace penstock {
namespace {

/// Case plays no part, and swapping two neighbours is one edit.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto is_same = [&](std::size_t i, std::size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i - 1])) ==
           std::tolower(static_cast<unsigned char>(b[j - 1]));
  };
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), std::size_t{0});
  std::vector<std::size_t> above = row;
  std::vector<std::size_t> two_above = row;
  for (std::size_t i = 1; i <= a.size(); ++i) {
    two_above.swap(above);
    above.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j - 1] + (is_same(i, j) ? 0 : 1), above[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && is_same(i, j - 1) && is_same(i - 1, j)) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return row.back();
}

/// Names the type only: the value may be a secret under a mistyped key.
const char* type_of(const Setting& value) {
  if (value.is<bool>()) return "true or false";
  if (value.is<std::int64_t>()) return "a whole number";
  if (value.is<double>()) return "a real number";
  if (value.is<std::string>()) return "text";
  return value.is<Setting::List>() ? "a list" : "a table";
}

/// What `param` wants if `value` is something else, or null.
const char* wanted_instead(const Param& param, const Setting& value) {
  switch (param.type) {
    case ParamType::any:
      return nullptr;
    case ParamType::boolean:
      return value.is<bool>() ? nullptr : "true or false";
    case ParamType::integer:
      return value.is<std::int64_t>() ? nullptr : "a whole number";
    case ParamType::real:
      return value.is<std::int64_t>() || value.is<double>() ? nullptr : "a number";
    case ParamType::list:
      if (param.takes_file) {
        return value.is<Setting::List>() || value.is<std::string>() ? nullptr : "a list or a path";
      }
      if (!param.choices.empty() && value.is<std::string>()) return nullptr;
      return value.is<Setting::List>() || param.takes_single ? nullptr : "a list";
    case ParamType::table:
    case ParamType::map:
      return value.is<Setting::Table>() ? nullptr : "a table";
    default:
      return value.is<std::string>() ? nullptr : "text";
  }
}

std::string bounds(const Param& param) {
  const auto digits = std::setprecision(15);
  if (param.min == param.max) return concat(digits, param.min);
  if (std::isinf(param.max)) return concat(digits, "at least ", param.min);
  if (std::isinf(param.min)) return concat(digits, "at most ", param.max);
  return concat(digits, "from ", param.min, " to ", param.max);
}

/// RFC 3339, which allows a space for the T. A time with no offset is in UTC.
std::optional<std::int64_t> parse_time(std::string text) {
  constexpr std::size_t kDateLength = 10;
  if (text.size() <= kDateLength) return std::nullopt;
  if (text[kDateLength] == ' ') text[kDateLength] = 'T';
  std::tm fields{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &fields);
  if (!rest) return std::nullopt;
  std::int64_t fraction_ns = 0;
  if (*rest == '.') {
    for (std::int64_t unit = kNsPerSecond / 10; std::isdigit(static_cast<unsigned char>(*++rest));
         unit /= 10) {
      fraction_ns += (*rest - '0') * unit;
    }
  }
  std::tm zone{};
  if (*rest != '\0') rest = strptime(rest, "%z", &zone);
  const int day = fields.tm_mday;
  const std::int64_t seconds = timegm(&fields) - zone.tm_gmtoff;
  const bool fits = seconds >= 0 && fields.tm_year + 1900 <= 2200;
  if (!rest || *rest != '\0' || fields.tm_mday != day || !fits) return std::nullopt;
  return seconds * kNsPerSecond + fraction_ns;
}

/// Null unless one is near: a slip in every third letter and three at most, or the one name is the
/// start of the other, as `rate` is of `rate_hz`.
const std::string* nearest(std::string_view unknown, std::span<const std::string> known) {
  const std::string* best = nullptr;
  std::size_t least = std::numeric_limits<std::size_t>::max();
  for (const std::string& name : known) {
    const std::size_t distance = edit_distance(unknown, name);
    const std::size_t shorter = std::min(unknown.size(), name.size());
    const std::size_t longer = std::max(unknown.size(), name.size());
    const bool is_start = shorter >= 3 && name.starts_with(unknown.substr(0, shorter));
    const bool is_near = is_start || distance <= std::min<std::size_t>(longer / 3, 3);
    if (!is_near || distance >= least) continue;
    best = &name;
    least = distance;
  }
  return best;
}

std::vector<std::string> names_of(std::span<const Param> params) {
  std::vector<std::string> names(params.size());
  std::ranges::transform(params, names.begin(), &Param::name);
  return names;
}

/// Whether `given` has the key `name`, or an unknown one for which that is suggested.
bool is_meant(const std::string& name, std::span<const Param> params, const Setting& given) {
  if (given[name].is_set()) return true;
  const std::vector<std::string> known = names_of(params);
  return std::ranges::any_of(given.table(), [&](const auto& member) {
    const std::string* meant = nearest(member.first, known);
    return meant && *meant == name;
  });
}

std::string join_key(const std::string& table, const std::string& member) {
  return table.empty() ? member : table + "." + member;
}

}  // namespace

bool is_uri(std::string_view location) {
  const std::size_t end = location.find("://");
  return end != std::string_view::npos && end > 0 &&
         std::ranges::all_of(location.substr(0, end), [](unsigned char letter) {
           return std::isalnum(letter) != 0 || letter == '+' || letter == '-' || letter == '.';
         });
}

std::string suggest(std::string_view unknown, std::span<const std::string> known) {
  const std::string* meant = nearest(unknown, known);
  return meant ? concat("; did you mean \"", *meant, "\"?") : "";
}

ParamChecker::ParamChecker(std::string folder, std::vector<Problem>& problems)
    : folder_(std::move(folder)), problems_(problems) {}

Setting ParamChecker::check(std::span<const Param> params, const Setting& given,
                            const std::string& key) {
  Setting checked = check_members(params, given, key);
  const bool was_refused = given.is_set() && !given.is<Setting::Table>();
  for (const Param& param : params) {
    if (checked[param.name].is_set()) continue;
    if (param.default_value.is_set()) checked.set(param.name, param.default_value);
    if (param.is_required && !was_refused && !is_meant(param.name, params, given)) {
      refuse(given, join_key(key, param.name), "is required");
    }
  }
  return checked;
}

Setting ParamChecker::check_overrides(std::span<const Param> params, const Setting& given,
                                      const std::string& key) {
  const Setting checked = check_members(params, given, key);
  Setting allowed{Setting::Table{}};
  allowed.line = given.line;
  for (const auto& [name, value] : checked.table()) {
    if (std::ranges::find(params, name, &Param::name)->is_per_source) {
      allowed.set(name, value);
    } else {
      refuse(value, join_key(key, name),
             "cannot differ by source; set it on the pipeline's stage, or use another pipeline");
    }
  }
  return allowed;
}

Setting ParamChecker::check_members(std::span<const Param> params, const Setting& given,
                                    const std::string& key) {
  Setting checked{Setting::Table{}};
  checked.line = given.line;
  if (given.is_set() && !given.is<Setting::Table>()) {
    refuse(given, key, concat("must be a table, not ", type_of(given)));
    return checked;
  }
  for (const auto& [name, value] : given.table()) {
    const auto param = std::ranges::find(params, name, &Param::name);
    if (param == params.end()) {
      refuse(value, join_key(key, name), "unknown key" + suggest(name, names_of(params)));
    } else if (Setting good = check_value(*param, value, join_key(key, name)); good.is_set()) {
      checked.set(name, std::move(good));
    }
  }
  return checked;
}

Setting ParamChecker::check_value(const Param& param, const Setting& given,
                                  const std::string& key) {
  if (const char* wanted = wanted_instead(param, given)) {
    return refuse(given, key, concat("must be ", wanted, ", not ", type_of(given)));
  }
  const std::size_t problems_before = problems_.size();
  Setting value = convert(param, given, key);
  if (problems_.size() > problems_before) return {};
  value.line = given.line;
  std::string complaint = param.further_test ? param.further_test(value) : "";
  return complaint.empty() ? value : refuse(given, key, std::move(complaint));
}

Setting ParamChecker::convert(const Param& param, const Setting& given, const std::string& key) {
  switch (param.type) {
    case ParamType::any:
    case ParamType::boolean:
      return given;
    case ParamType::integer:
    case ParamType::real:
      if (!std::isfinite(given.real())) return refuse(given, key, "must be a finite number");
      if (given.real() < param.min || given.real() > param.max) {
        return refuse(
            given, key,
            concat(std::setprecision(15), "must be ", bounds(param), ", not ", given.real()));
      }
      return param.type == ParamType::real ? Setting(given.real()) : given;
    case ParamType::list:
      if ((param.takes_file || !param.choices.empty()) && given.is<std::string>()) {
        return convert_text(param, given, key);
      }
      return convert_list(param, given, key);
    case ParamType::table:
      return check(param.members, given, key);
    case ParamType::map: {
      Setting::Table members;
      for (const auto& [name, value] : given.table()) {
        members.emplace_back(name, check_value(param.members.front(), value, join_key(key, name)));
      }
      return members;
    }
    default:
      return convert_text(param, given, key);
  }
}

Setting ParamChecker::convert_list(const Param& param, const Setting& given,
                                   const std::string& key) {
  const Param& element = param.members.front();
  if (!given.is<Setting::List>()) return Setting::List{check_value(element, given, key)};
  const auto length = static_cast<double>(given.list().size());
  if (length < param.min || length > param.max) {
    return refuse(given, key, concat("must have ", bounds(param), " elements, not ", length));
  }
  Setting::List elements;
  for (const Setting& value : given.list()) {
    elements.push_back(check_value(element, value, concat(key, '[', elements.size(), ']')));
  }
  return elements;
}

Setting ParamChecker::convert_text(const Param& param, const Setting& given,
                                   const std::string& key) {
  const std::string& text = given.text();
  if (text.find('\0') != std::string::npos) return refuse(given, key, "holds a NUL character");
  if (param.type == ParamType::text) return given;
  if (param.type == ParamType::time) {
    if (const auto time_ns = parse_time(text)) return *time_ns;
    return refuse(given, key,
                  "must be a date and time from 1970 to 2200, such as 2026-03-01T09:30:00Z");
  }
  if (param.type == ParamType::choice || !param.choices.empty()) {
    if (std::ranges::find(param.choices, text) != param.choices.end()) return given;
    std::string all;
    for (const std::string& choice : param.choices) all += (all.empty() ? "" : ", ") + choice;
    return refuse(given, key, concat("must be one of ", all, suggest(text, param.choices)));
  }
  if (text.empty()) return refuse(given, key, "must not be empty");
  if (text == "-" || (param.type == ParamType::location && is_uri(text))) return given;
  return (std::filesystem::path(folder_) / text).string();
}

Setting ParamChecker::refuse(const Setting& given, const std::string& key, std::string message) {
  problems_.push_back({given.line, key, std::move(message)});
  return {};
}

}  // namespace penstock
