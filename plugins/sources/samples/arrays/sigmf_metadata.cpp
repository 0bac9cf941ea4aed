#include "plugins/sources/samples/arrays/sigmf_metadata.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "pipeline/api/log.hpp"
#include "plugins/sources/samples/bad_input.hpp"
#include "plugins/sources/samples/csv/cells.hpp"

namespace penstock {
namespace {

using Json = nlohmann::json;

/// Any count up to it is exact in a double.
constexpr double kMaxCount = 0x1p53;

[[noreturn]] void refuse(std::string_view what) {
  throw BadInput(concat("has SigMF metadata ", what));
}

const Json& member(const Json& object, const char* key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

std::optional<double> number_at(const Json& object, const char* key) {
  const Json& value = member(object, key);
  if (value.is_null()) return std::nullopt;
  if (!value.is_number()) refuse(concat("whose ", key, " is no number"));
  return value.get<double>();
}

std::optional<std::uint64_t> count_at(const Json& object, const char* key) {
  const std::optional<double> number = number_at(object, key);
  if (!number) return std::nullopt;
  if (*number < 0 || *number > kMaxCount || *number != std::floor(*number)) {
    refuse(concat("whose ", key, " is no count"));
  }
  return static_cast<std::uint64_t>(*number);
}

std::string text_at(const Json& object, const char* key) {
  const Json& value = member(object, key);
  if (value.is_null()) return "";
  if (!value.is_string()) refuse(concat("whose ", key, " is no text"));
  return value.get<std::string>();
}

/// From such as `ci16_le`.
StoredType type_named(const std::string& name) {
  using enum StoredType::Number;
  for (const auto& [letter, number] :
       {std::pair{'f', real}, {'i', signed_integer}, {'u', unsigned_integer}}) {
    for (std::size_t bytes = number == real ? 4 : 1; bytes <= 8; bytes *= 2) {
      const std::string part = letter + std::to_string(8 * bytes);
      const bool is_big = name.ends_with(part + "_be");
      const bool has_order = is_big || name.ends_with(part + "_le");
      const bool fits = has_order ? name.size() == part.size() + 4
                                  : bytes == 1 && name.size() == 3 && name.ends_with(part);
      if (fits && (name[0] == 'r' || name[0] == 'c')) {
        return {number, bytes, is_big && bytes > 1, name[0] == 'c'};
      }
    }
  }
  refuse(name.empty() ? "with no core:datatype"
                      : concat("with the unknown core:datatype ", csv::quoted(name)));
}

std::vector<SigmfMetadata::Capture> captures_in(const Json& list, std::uint64_t offset) {
  if (!list.is_null() && !list.is_array()) refuse("whose captures are no list");
  std::vector<SigmfMetadata::Capture> captures;
  std::optional<std::int64_t> last_lead;  // Of the receiver's count over the file's.
  for (const Json& each : list) {
    const std::uint64_t start = count_at(each, "core:sample_start").value_or(0);
    // Some writers count from `core:offset`, and some from 0.
    if (captures.empty() && start < offset) offset = 0;
    if (!captures.empty() && start < offset + captures.back().start) {
      refuse("whose captures are out of order");
    }
    SigmfMetadata::Capture capture{.start = start - offset,
                                   .header_bytes = count_at(each, "core:header_bytes").value_or(0),
                                   .center_hz = number_at(each, "core:frequency")};
    if (const auto time = csv::time_in(text_at(each, "core:datetime"))) {
      capture.time_ns = time->unix_ns();
    }
    if (const auto index = count_at(each, "core:global_index")) {
      const auto lead = static_cast<std::int64_t>(*index - start);
      // A first capture that has no index counts as the file does.
      const std::int64_t lost = lead - last_lead.value_or(captures.empty() ? lead : 0);
      capture.missing = std::max<std::int64_t>(lost, 0);
      capture.restarts = lost < 0;
      last_lead = lead;
    }
    if (captures.empty() && capture.start > 0) captures.push_back({.center_hz = capture.center_hz});
    if (!capture.center_hz && !captures.empty()) capture.center_hz = captures.back().center_hz;
    captures.push_back(capture);
  }
  if (captures.empty()) captures.emplace_back();
  return captures;
}

}  // namespace

SigmfMetadata SigmfMetadata::parse(std::string_view json) {
  // Annotations can be many, and are not used.
  const auto is_wanted = [](int depth, Json::parse_event_t event, const Json& parsed) {
    return depth != 1 || event != Json::parse_event_t::key || parsed != "annotations";
  };
  const Json root = Json::parse(json, is_wanted, false);
  if (root.is_discarded()) refuse("that is not valid JSON");
  const Json& global = member(root, "global");

  SigmfMetadata metadata{.datatype = text_at(global, "core:datatype")};
  metadata.type = type_named(metadata.datatype);
  const std::uint64_t channels = count_at(global, "core:num_channels").value_or(1);
  if (channels == 0 || channels > 1 << 16) refuse(concat("for ", channels, " channels"));
  metadata.channels = static_cast<std::uint32_t>(channels);
  metadata.rate_hz = number_at(global, "core:sample_rate").value_or(0);
  if (metadata.rate_hz < 0) refuse("whose core:sample_rate is negative");
  metadata.dataset = text_at(global, "core:dataset");
  if (metadata.dataset.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    refuse("whose core:dataset is not the name of a file beside it");
  }
  metadata.trailing_bytes = count_at(global, "core:trailing_bytes").value_or(0);
  metadata.captures =
      captures_in(member(root, "captures"), count_at(global, "core:offset").value_or(0));
  return metadata;
}

}  // namespace penstock
