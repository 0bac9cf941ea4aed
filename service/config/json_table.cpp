#include "service/config/json_table.hpp"

#include <limits>
#include <nlohmann/json.hpp>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

using Json = nlohmann::json;

constexpr int kMaxDepth = 16;

Setting convert(const Json& value, const std::string& key, int depth,
                std::vector<Problem>& problems) {
  const auto refuse = [&](const std::string& message) {
    problems.push_back({0, key, message});
    return Setting();
  };
  if (depth > kMaxDepth) return refuse(concat("is nested more than ", kMaxDepth, " deep"));
  if (value.is_null()) return refuse("must not be null; leave it out instead");
  if (value.is_object()) {
    Setting::Table members;
    for (const auto& [name, member] : value.get_ref<const Json::object_t&>()) {
      members.emplace_back(name, convert(member, concat(key, '.', name), depth + 1, problems));
    }
    return members;
  }
  if (value.is_array()) {
    Setting::List elements;
    for (const Json& element : value) {
      elements.push_back(
          convert(element, concat(key, '[', elements.size(), ']'), depth + 1, problems));
    }
    return elements;
  }
  if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    if (text.find("${") == std::string::npos) return text;
    return refuse("must not hold ${: variables are for the configuration file only");
  }
  if (value.is_boolean()) return value.get<bool>();
  const bool is_huge = value.is_number_unsigned() &&
                       value.get<std::uint64_t>() > std::numeric_limits<std::int64_t>::max();
  if (value.is_number_float() || is_huge) return value.get<double>();
  return value.get<std::int64_t>();
}

}  // namespace

Setting read_json_table(std::string_view json, const std::string& key,
                        std::vector<Problem>& problems) {
  const std::size_t before = problems.size();
  // The library's messages quote the text.
  try {
    const Json parsed = Json::parse(json);
    if (!parsed.is_object()) problems.push_back({0, key, "must be a JSON object"});
    if (problems.size() > before) return {};
    Setting table = convert(parsed, key, 0, problems);
    if (problems.size() == before) return table;
  } catch (const Json::parse_error& error) {
    problems.push_back({0, key, concat("is not valid JSON at byte ", error.byte)});
  } catch (const Json::out_of_range&) {
    problems.push_back({0, key, "holds a number that is too large"});
  }
  return {};
}

}  // namespace penstock
