#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

#include "service/config/config.hpp"

namespace penstock {

/// From now on no thread waits for standard error: the log, and what libraries print to `stderr` or
/// `std::cerr`, go through a bounded queue. Call it before other threads print. Whatever then ends
/// the process, other than `exit`, must call `flush_log` first.
void queue_standard_error();

/// Sends the log to that queue, one line for each message whatever it holds. Call it once, before
/// other threads log.
void start_logging(LogLevel least, LogFormat format);

/// At any time.
void set_log_level(LogLevel least);

/// Waits for the lines so far to be written, for at most `limit`, and for less if the reader has
/// stopped. A signal handler may call it.
void flush_log(std::chrono::milliseconds limit = std::chrono::seconds(30));

/// Lines that found the queue full, or that standard error refused. Any thread may ask.
std::uint64_t dropped_log_lines();

/// Whether a person reads the log: it is text, at `info` or lower, on a terminal.
bool shows_progress();

/// Draws a line that the next output overwrites. It is left out while the log is behind.
void show_progress(std::string_view line);
void end_progress();

}  // namespace penstock
