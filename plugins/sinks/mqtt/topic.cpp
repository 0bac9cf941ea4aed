#include "plugins/sinks/mqtt/topic.hpp"

#include <mosquitto.h>

#include <algorithm>
#include <bit>

#include "pipeline/api/log.hpp"
#include "pipeline/api/param.hpp"

namespace penstock::mqtt {

bool is_mqtt_text(std::string_view text) {
  // The library lets one byte more pass than the length of a string can count.
  return text.size() <= 65535 &&
         mosquitto_validate_utf8(text.data(), static_cast<int>(text.size())) == MOSQ_ERR_SUCCESS;
}

std::string escape_level(std::string_view name) {
  constexpr std::string_view kSpecial = "/+#$%";
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string level;
  while (!name.empty()) {
    const auto first = static_cast<unsigned char>(name.front());
    const std::string_view letter = name.substr(0, std::max(std::countl_one(first), 1));
    if (kSpecial.find(name.front()) == std::string_view::npos && is_mqtt_text(letter)) {
      level += letter;
      name.remove_prefix(letter.size());
    } else {
      level += {'%', kDigits[first / 16], kDigits[first % 16]};
      name.remove_prefix(1);
    }
  }
  return level;
}

TopicTemplate::TopicTemplate(const Setting& params, const char* key,
                             const std::vector<std::string>& fields) {
  std::string_view rest = params[key].text();
  if (rest.find_first_of("+#") != std::string_view::npos) {
    throw SettingError(key, "must not hold + or #, which are for subscribing");
  }
  if (!is_mqtt_text(rest)) throw SettingError(key, kTextRule);
  for (std::size_t open = 0; (open = rest.find('{')) != std::string_view::npos;) {
    const std::size_t close = rest.find('}', open);
    if (close == std::string_view::npos) throw SettingError(key, "has a { with no }");
    const std::string_view name = rest.substr(open + 1, close - open - 1);
    const auto field = std::ranges::find(fields, name);
    if (field == fields.end()) {
      throw SettingError(key, concat("unknown field {", name, '}', suggest(name, fields)));
    }
    parts_.push_back(
        {std::string(rest.substr(0, open)), static_cast<std::size_t>(field - fields.begin())});
    rest.remove_prefix(close + 1);
  }
  last_text_ = rest;
}

std::string TopicTemplate::fill(std::initializer_list<std::string_view> names) const {
  std::string topic;
  for (const Part& part : parts_) {
    topic += part.text_before;
    topic += escape_level(std::data(names)[part.field]);
  }
  topic += last_text_;
  return topic;
}

}  // namespace penstock::mqtt
