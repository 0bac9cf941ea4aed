#include "service/config/toml_file.hpp"

#include <toml++/toml.h>

#include <algorithm>
#include <stdexcept>

#include "pipeline/api/small_file.hpp"
#include "service/config/config.hpp"
#include "service/config/variables.hpp"

namespace penstock {
namespace {

constexpr std::size_t kMaxKeyParts = 256;

/// The parser quotes what it cannot read, which may be a password that lacks its quotes. One
/// character tells nothing, and is often the whole point.
std::string without_values(std::string_view description) {
  constexpr std::size_t kLongestCharacter = 3;
  constexpr std::string_view kEscape = "\\u00A0";  // How it writes one that cannot be seen.
  std::string text(description);
  for (const std::string_view before : {"saw '", ": '"}) {
    const std::size_t found = text.find(before);
    if (found == std::string::npos) continue;
    const std::size_t start = found + before.size();
    const std::size_t length = text.rfind('\'') - start;
    const bool is_escape = length == kEscape.size() && text.compare(start, 2, "\\u") == 0;
    if (length > kLongestCharacter && !is_escape) text.replace(start, length, "***");
  }
  return text;
}

/// For the parser's messages that name no cure.
const char* advice_for(std::string_view description) {
  if (description.ends_with("determine value type"))
    return "; text needs straight quotes around it";
  return description.ends_with("utf-8 sequence") ? "; save the file as UTF-8" : "";
}

/// Of the string or comment that starts `text`. Past a mistake the parser reads nothing, so what
/// this makes of one does not matter.
std::size_t length_of_free_text(std::string_view text) {
  if (text.front() == '#') return std::min(text.find('\n'), text.size());
  const char mark = text.front();
  const std::string quotes(text.starts_with(std::string(3, mark)) ? 3 : 1, mark);
  std::size_t at = quotes.size();
  while (at < text.size() && !text.substr(at).starts_with(quotes)) {
    at += mark == '"' && text[at] == '\\' ? 2 : 1;
  }
  return std::min(text.find_first_not_of(mark, at), text.size());
}

/// The parser bounds how deep brackets nest but not dots, and would run out of stack. Returns the
/// first line with a key of too many parts, with those of the inline tables around it, or 0.
std::uint32_t line_of_endless_key(std::string_view text) {
  std::vector<std::size_t> outer{0};  // The dots before each bracket that is open.
  std::size_t dots = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"' || letter == '\'' || letter == '#') {
      at += length_of_free_text(text.substr(at)) - 1;
    } else if (letter == '[' || letter == '{') {
      outer.push_back(dots);
    } else if ((letter == ']' || letter == '}') && outer.size() > 1) {
      outer.pop_back();
    } else if (letter == ',' || letter == '\n') {
      dots = outer.back();
    } else if (letter == '.' && ++dots == kMaxKeyParts) {
      return static_cast<std::uint32_t>(std::ranges::count(text.substr(0, at), '\n') + 1);
    }
  }
  return 0;
}

class Converter {
 public:
  explicit Converter(std::vector<Problem>& problems) : problems_(problems) {}

  Setting convert(const toml::node& node, const std::string& key, std::uint32_t line) {
    Setting value = value_of(node, key, line);
    value.line = line;
    return value;
  }

  bool past_limit = false;

 private:
  Setting value_of(const toml::node& node, const std::string& key, std::uint32_t line) {
    if (const auto* table = node.as_table()) return members_of(*table, key, line);
    if (const auto* array = node.as_array()) {
      Setting::List elements;
      for (const toml::node& element : *array) {
        elements.push_back(
            convert(element, concat(key, '[', elements.size(), ']'), element.source().begin.line));
      }
      return elements;
    }
    if (const auto* text = node.as_string()) {
      std::vector<std::string> complaints;
      std::string replaced = replace_variables(text->get(), complaints);
      for (const std::string& complaint : complaints) problems_.push_back({line, key, complaint});
      if (!complaints.empty()) return text->get();
      return replaced;
    }
    if (const auto* number = node.as_integer()) return number->get();
    if (const auto* number = node.as_floating_point()) return number->get();
    if (const auto* flag = node.as_boolean()) return flag->get();
    if (const auto* date = node.as_date()) return concat(date->get());
    if (const auto* time = node.as_time()) return concat(time->get());
    return concat(node.as_date_time()->get());
  }

  Setting members_of(const toml::table& table, const std::string& key, std::uint32_t line) {
    if (table.size() > kMaxKeys) {
      problems_.push_back(
          {line, key, concat("must have at most ", kMaxKeys, " keys, not ", table.size())});
      past_limit = true;
      return {};
    }
    std::vector<std::pair<const toml::key*, const toml::node*>> written;
    for (const auto& [name, node] : table) written.emplace_back(&name, &node);
    std::sort(written.begin(), written.end(), [](const auto& a, const auto& b) {
      return a.first->source().begin < b.first->source().begin;
    });
    Setting::Table members;
    for (const auto& [name, node] : written) {
      const std::string member = concat(key, key.empty() ? "" : ".", name->str());
      members.emplace_back(name->str(), convert(*node, member, name->source().begin.line));
    }
    return members;
  }

  std::vector<Problem>& problems_;
};

}  // namespace

Setting read_toml_file(const std::string& path, std::vector<Problem>& problems) {
  try {
    const std::string text = read_small_file(path, kMaxConfigBytes);
    if (const std::uint32_t line = line_of_endless_key(text)) {
      problems.push_back({line, "", concat("a key may have at most ", kMaxKeyParts, " parts")});
      return {};
    }
    Converter converter(problems);
    Setting file = converter.convert(toml::parse(text), "", 1);
    if (!converter.past_limit) return file;
  } catch (const toml::parse_error& error) {
    const std::string_view description = error.description();
    problems.push_back(
        {error.source().begin.line, "", without_values(description) + advice_for(description)});
  } catch (const std::runtime_error& error) {
    problems.push_back({0, "", error.what()});
  }
  return {};
}

}  // namespace penstock
