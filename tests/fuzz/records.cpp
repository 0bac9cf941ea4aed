// Records as JSON, and the paths that name their fields.

#include <nlohmann/json.hpp>

#include "pipeline/api/record_json.hpp"
#include "plugins/field_path.hpp"
#include "plugins/sources/records/json_data.hpp"
#include "tests/fuzz/targets.hpp"

namespace penstock::fuzz {
namespace {

constexpr const char* kSpectrum =
    R"({"bin_hz":2.5,"channels":[{"name":"x","peaks":[{"hz":161.7}],"bands":{"2.4GHz":1e-3,"2":0}},)"
    R"({"peaks":[],"rms":null}]})";
constexpr const char* kObjects =
    R"({"stale":true,"objects":[{"box":[1,-2,3.0,4e2],"label":"K\u00fcche \"1\"\n"}]})";

/// The input is a source's name, and perhaps also a record's `data`.
bool check_record_json(std::string_view input) {
  DataWriter data;
  const bool is_json = read_json(input, data).empty() && *data.begin();
  const SourceInfo source{.name = std::string(input)};
  std::string line;
  append_json(line, {.source = &source, .data = is_json ? *data.begin() : Value()});
  require(line.find_first_of("\r\n") == std::string::npos, "a record is one line");
  const auto record = nlohmann::json::parse(line, nullptr, false);
  require(record.is_object(), "a record is JSON, whatever its text");
  if (!is_json) return false;
  // Whole numbers past 2^63 become reals, so the library's reading of them is no reference.
  const auto as_ours = [](int, auto, nlohmann::json& value) {
    if (value.is_number_unsigned() && !std::in_range<std::int64_t>(value.get<std::uint64_t>())) {
      value = value.get<double>();
    }
    return true;
  };
  require(record["data"] == nlohmann::json::parse(input, as_ours), "data comes back as it was");
  return true;
}

/// A path, a line break, and a record's `data`.
bool check_field_path_in(std::string_view input) {
  const std::string path(input.substr(0, input.find('\n')));
  DataWriter writer;
  if (!check_field_path(path).empty() || !read_json(input.substr(path.size()), writer).empty()) {
    return false;
  }
  const Value data = *writer.begin();
  const auto matches = [&](FieldFinder& finder) {
    std::vector<std::pair<std::string, const std::byte*>> found;
    finder.find(data, path, [&](const Field& field) {
      require(field.path.ends_with(field.name), "the name is the end of the path");
      require(field.channel.empty() || field.path.starts_with(concat("channels.", field.channel)),
              "the channel is the step under `channels`");
      found.emplace_back(field.path, field.value.bytes().data());
    });
    return found;
  };
  FieldFinder finder;
  const auto found = matches(finder);
  require(found == matches(finder), "a finder keeps nothing from the record before");
  require(found.size() <= 1 || path.find('*') != std::string::npos, "only * matches several");
  const std::byte* before = data.bytes().data();
  for (const auto& [name, at] : found) {
    require(std::exchange(before, at) < at && at < std::to_address(data.bytes().end()),
            "fields come once each, in the record's order");
  }
  return !found.empty();
}

}  // namespace

Target record_json() {
  return {"record_json", check_record_json, {kSpectrum, kObjects, "[18446744073709551615,-0.0]"}};
}

Target field_path() {
  return {"field_path",
          check_field_path_in,
          {concat("channels.*.peaks.0.hz\n", kSpectrum),
           concat("channels.x.bands.2.4GHz\n", kSpectrum), concat("*.*.box.*\n", kObjects)}};
}

}  // namespace penstock::fuzz
