#pragma once

#include <string_view>

#include "service/config/config.hpp"

namespace penstock {

/// Sends the log to standard error, one line for each message whatever it holds. Call it once,
/// before other threads log.
void start_logging(LogLevel least, LogFormat format);

/// At any time.
void set_log_level(LogLevel least);

/// Whether a person reads the log: it is text, at `info` or lower, on a terminal.
bool shows_progress();

/// Draws a line that the next output overwrites.
void show_progress(std::string_view line);
void end_progress();

}  // namespace penstock
