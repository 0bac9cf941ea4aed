#include "pipeline/api/log.hpp"

#include <atomic>
#include <iostream>

namespace penstock {
namespace {

void to_standard_error(LogLevel level, std::string_view text) {
  if (level >= LogLevel::warn) std::cerr << concat(text, '\n');
}

std::atomic<LogHandler> current_handler{to_standard_error};

}  // namespace

void set_log_handler(LogHandler handler) {
  current_handler = handler;
}

void log_text(LogLevel level, std::string_view text) {
  current_handler.load()(level, text);
}

}  // namespace penstock
