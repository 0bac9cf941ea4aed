#include "service/config/variables.hpp"

#include <cstdlib>

#include "pipeline/api/log.hpp"
#include "service/text.hpp"

namespace penstock {

std::string replace_variables(std::string_view text, std::vector<std::string>& complaints) {
  std::string replaced;
  while (!text.empty()) {
    if (!text.starts_with("${")) {
      replaced += text.front();
      text.remove_prefix(text.starts_with("$$") ? 2 : 1);
      continue;
    }
    const std::size_t end = text.find('}');
    const std::string name(text.substr(2, end - 2));
    if (end == std::string_view::npos || !is_identifier(name)) {
      complaints.emplace_back("a variable is written ${NAME}, and a dollar sign $$");
      break;
    }
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing of ours changes the environment.
    if (const char* value = std::getenv(name.c_str())) {
      replaced += value;
    } else {
      complaints.push_back(concat("the environment variable ", name, " is not set"));
    }
    text.remove_prefix(end + 1);
  }
  return replaced;
}

}  // namespace penstock
