#pragma once

#include <cstdint>
#include <sstream>
#include <string>
#include <string_view>

namespace penstock {

enum class LogLevel : std::uint8_t { debug, info, warn, error };

/// Called from any thread.
using LogHandler = void (*)(LogLevel, std::string_view);

/// Until a handler is set, warnings and errors go to standard error.
void set_log_handler(LogHandler handler);

void log_text(LogLevel level, std::string_view text);

/// Joins whatever a stream can print. It allocates: for messages, not for the way of an item.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
void log(LogLevel level, const Parts&... parts) {
  log_text(level, concat(parts...));
}

}  // namespace penstock
