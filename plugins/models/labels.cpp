#include "plugins/models/labels.hpp"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>

#include "pipeline/api/log.hpp"
#include "pipeline/api/small_file.hpp"

namespace penstock {
namespace {

constexpr std::size_t kMaxFileBytes = std::size_t{4} << 20;

std::string read_file(const std::string& path) {
  try {
    // It is read at each reload, which a pipe would hold up for ever.
    if (is_pipe(path)) throw std::runtime_error("is not a regular file");
    std::string text = read_small_file(path, kMaxFileBytes);
    if (text.find('\0') != std::string::npos) throw std::runtime_error("is not UTF-8 text");
    return text;
  } catch (const std::runtime_error& error) {
    throw SettingError("labels", concat(path, ' ', error.what()));
  }
}

Labels split_lines(std::string_view text) {
  Labels lines;
  for (std::size_t at = 0; (at = text.find_first_not_of(" \t\r\n", at)) != text.npos;) {
    const std::string_view line = text.substr(at, text.find_first_of("\r\n", at) - at);
    lines.emplace_back(line.substr(0, line.find_last_not_of(" \t") + 1));
    at += line.size();
  }
  return lines;
}

Labels read_labels(const std::string& path) {
  const std::string text = read_file(path);
  Labels lines = split_lines(text);
  if (lines.empty()) throw SettingError("labels", path + " has no names in it");
  if (!lines.front().starts_with('{') && !path.ends_with(".json")) return lines;
  try {
    const nlohmann::json config = nlohmann::json::parse(text);
    Labels labels = config.contains("id2label")
                        ? labels_by_number(config.at("id2label").get<NamesByNumber>())
                        : Labels();
    if (!labels.empty()) return labels;
  } catch (const nlohmann::json::parse_error& error) {
    throw SettingError("labels", concat(path, " is not JSON: it goes wrong at byte ", error.byte));
  } catch (const nlohmann::json::type_error&) {
    throw SettingError("labels", path + " has an \"id2label\" that is not a table of names");
  }
  throw SettingError(
      "labels",
      path + " has no \"id2label\" with names by their numbers, as a Hugging Face config.json has");
}

// Each of these takes something from the start of `text`, after any spaces.

void take_spaces(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \r\n"), text.size()));
}

bool take(std::string_view& text, std::string_view word) {
  take_spaces(text);
  if (!text.starts_with(word)) return false;
  text.remove_prefix(word.size());
  return true;
}

std::optional<std::string> take_quoted(std::string_view& text) {
  take_spaces(text);
  if (!text.starts_with('\'') && !text.starts_with('"')) return std::nullopt;
  std::string value;
  for (std::size_t at = 1; at < text.size(); ++at) {
    if (text[at] == text.front()) {
      text.remove_prefix(at + 1);
      return value;
    }
    if (text[at] == '\\' && at + 1 < text.size()) ++at;
    value += text[at];
  }
  return std::nullopt;
}

}  // namespace

Param labels_param() {
  return Param::list("labels",
                     "The classes' names in order; a file has one on each line, or is a Hugging "
                     "Face config.json. By default the model's own, or else their numbers.",
                     Param::text("", ""))
      .or_file();
}

Labels given_labels(const Setting& params) {
  const Setting& given = params["labels"];
  if (given.is<std::string>()) return read_labels(given.text());
  Labels labels;
  for (const Setting& label : given.list()) labels.push_back(label.text());
  return labels;
}

Labels parse_names(std::string_view text) {
  const bool has_keys = take(text, "{");
  if (!has_keys && !take(text, "[")) return {};
  Labels labels;
  do {
    if (has_keys && !take(text, std::to_string(labels.size()) + ':')) return {};
    const std::optional<std::string> name = take_quoted(text);
    if (!name) return {};
    labels.push_back(*name);
  } while (take(text, ","));
  return take(text, has_keys ? "}" : "]") ? labels : Labels{};
}

Labels labels_by_number(const NamesByNumber& names) {
  Labels labels;
  for (const auto& [key, name] : names) {
    constexpr std::size_t kMaxClasses = 1 << 20;
    std::size_t number = 0;
    std::from_chars(key.data(), key.data() + key.size(), number);
    if (std::to_string(number) != key || number >= kMaxClasses) return {};
    while (labels.size() <= number) labels.push_back(std::to_string(labels.size()));
    labels[number] = name;
  }
  return labels;
}

Labels numbered_labels(std::size_t count) {
  Labels labels(count);
  for (std::size_t index = 0; index < count; ++index) labels[index] = std::to_string(index);
  return labels;
}

}  // namespace penstock
