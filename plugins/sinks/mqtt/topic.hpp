#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/api/setting.hpp"

namespace penstock::mqtt {

/// Stricter than UTF-8: a broker may hang up on control characters and non-characters too.
bool is_mqtt_text(std::string_view text);
inline constexpr const char* kTextRule =
    "must be at most 65535 bytes of text, with no control characters";

/// A name as one level of a topic, or of a path. `/`, `+`, `#`, `$`, `%` and each byte that MQTT
/// forbids become `%XX`, so different names stay different.
std::string escape_level(std::string_view name);

/// A topic with `{field}` in it.
class TopicTemplate {
 public:
  /// Reads the parameter `key`. Throws `SettingError`.
  TopicTemplate(const Setting& params, const char* key, const std::vector<std::string>& fields);

  /// `names` are in the order of the fields.
  std::string fill(std::initializer_list<std::string_view> names) const;

 private:
  struct Part {
    std::string text_before;
    std::size_t field = 0;
  };

  std::vector<Part> parts_;
  std::string last_text_;
};

}  // namespace penstock::mqtt
