#include "service/monitor/logging.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <unistd.h>

#include <array>
#include <iostream>

#include "service/text.hpp"

namespace penstock {
namespace {

constexpr std::string_view kEraseLine = "\x1b[K";

struct Log {
  spdlog::logger logger{"penstock", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  LogFormat format = LogFormat::text;
  bool has_progress = false;
};

/// Never destroyed: a library's thread may log while the process exits.
Log& the_log() {
  static Log* const log = new Log;
  return *log;
}

spdlog::level::level_enum level_of(LogLevel level) {
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                               spdlog::level::err};
  return kLevels.at(static_cast<std::size_t>(level));
}

void write(LogLevel level, std::string_view text) {
  Log& log = the_log();
  const std::string line = log.format == LogFormat::json ? in_quotes(text) : printable(text);
  log.logger.log(level_of(level), spdlog::string_view_t(line));
}

}  // namespace

void start_logging(LogLevel least, LogFormat format) {
  Log& log = the_log();
  log.format = format;
  log.has_progress =
      format == LogFormat::text && least <= LogLevel::info && isatty(STDERR_FILENO) != 0;
  const std::string time = "%Y-%m-%dT%H:%M:%S.%eZ";
  log.logger.set_pattern(format == LogFormat::json
                             ? R"({"time":")" + time + R"(","level":"%l","message":%v})"
                             : concat(log.has_progress ? kEraseLine : "", time, " %l %v"),
                         spdlog::pattern_time_type::utc);
  log.logger.set_level(level_of(least));
  set_log_handler(write);
}

void set_log_level(LogLevel least) {
  the_log().logger.set_level(level_of(least));
}

bool shows_progress() {
  return the_log().has_progress;
}

// The cursor goes back to the start, so that a record on the same terminal covers the line.
void show_progress(std::string_view line) {
  std::cerr << concat(kEraseLine, line, '\r');
}

void end_progress() {
  if (shows_progress()) show_progress("");
}

}  // namespace penstock
