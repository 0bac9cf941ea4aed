#include "service/monitor/logging.hpp"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <ext/stdio_sync_filebuf.h>
#include <iostream>

#include "pipeline/api/clock.hpp"
#include "service/monitor/log_queue.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

/// Some 100,000 lines, which is room for the bursts of `GST_DEBUG`. Only a backlog takes memory.
constexpr std::size_t kMaxQueuedBytes = 16 << 20;
/// A reader that takes nothing for so long is not waited for at the exit.
constexpr auto kPatience = 3s;
constexpr std::string_view kEraseLine = "\x1b[K";

// None of these has a destructor: a library's thread may log while the process exits.
std::atomic<LogQueue*> queue = nullptr;
std::atomic<LogLevel> least_level = LogLevel::info;
std::atomic<LogFormat> line_format = LogFormat::text;
std::atomic<bool> has_progress = false;

/// Such as `2025-01-31T09:30:00.250Z`.
std::string time_now() {
  return utc_text(wall_ns(), "%FT%T", 3);
}

std::string line_of(LogLevel level, std::string_view text) {
  constexpr std::array kNames{"debug", "info", "warning", "error"};
  const char* name = kNames.at(static_cast<std::size_t>(level));
  if (line_format == LogFormat::json) {
    return concat(R"({"time":")", time_now(), R"(","level":")", name, R"(","message":)",
                  in_quotes(text), "}\n");
  }
  return concat(has_progress ? kEraseLine : "", time_now(), ' ', name, ' ', printable(text), '\n');
}

std::string describe_loss(std::uint64_t lines) {
  return line_of(LogLevel::warn, concat("the log dropped ", counted(lines, "line"),
                                        " that standard error did not take"));
}

void queue_message(LogLevel level, std::string_view text) {
  if (level >= least_level) queue.load()->push(line_of(level, text));
}

ssize_t queue_printed(void* /*cookie*/, const char* text, std::size_t bytes) {
  queue.load()->push({text, bytes});
  return static_cast<ssize_t>(bytes);
}

/// Replaces the streams and leaves the descriptor alone, so that the last words of the C library or
/// of a sanitizer, which write to the descriptor, still come out of a process that is dying.
void redirect_streams() {
  FILE* stream = fopencookie(nullptr, "w", {.write = queue_printed});
  if (!stream) throw std::bad_alloc();
  static_cast<void>(std::setvbuf(stream, nullptr, _IOLBF, BUFSIZ));
  stream->_fileno = STDERR_FILENO;  // GLib prints nothing to a stream that has no descriptor.
  stderr = stream;
  static auto* const buffer = new __gnu_cxx::stdio_sync_filebuf<char>(stream);
  std::cerr.rdbuf(buffer);
  std::clog.rdbuf(buffer);
  std::cerr.unsetf(std::ios::unitbuf);  // The queue keeps or drops whole lines.
}

// The cursor goes back to the start, so that a record on the same terminal covers the line.
void draw_progress(std::string_view line) {
  queue.load()->push(concat(kEraseLine, line, '\r'));
}

}  // namespace

void queue_standard_error() {
  if (queue) return;
  queue = new LogQueue(STDERR_FILENO, kMaxQueuedBytes, describe_loss);
  redirect_streams();
  static_cast<void>(std::atexit([] { flush_log(); }));
}

void start_logging(LogLevel least, LogFormat format) {
  queue_standard_error();
  line_format = format;
  has_progress = format == LogFormat::text && least <= LogLevel::info && isatty(STDERR_FILENO) != 0;
  set_log_level(least);
  set_log_handler(queue_message);
}

void set_log_level(LogLevel least) {
  least_level = least;
}

void flush_log(std::chrono::milliseconds limit) {
  if (const LogQueue* started = queue) started->flush(limit, kPatience);
}

std::uint64_t dropped_log_lines() {
  const LogQueue* started = queue;
  return started ? started->dropped_lines() : 0;
}

bool shows_progress() {
  return has_progress;
}

void show_progress(std::string_view line) {
  if (has_progress && queue.load()->is_idle()) draw_progress(line);
}

void end_progress() {
  if (has_progress) draw_progress("");
}

}  // namespace penstock
