#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "plugins/sources/descriptor.hpp"
#include "plugins/stages/python/printed_text.hpp"

namespace penstock {

/// That of `worker.py`, which says what requests and answers hold.
std::string_view worker_text();

/// The Python of the virtual environment `venv`; if that is empty, of `VIRTUAL_ENV` or the system.
std::string python_in(std::string venv);

/// A process that runs the worker. It has its own lock and memory, so whatever a stage does there
/// touches neither the service nor another stage. It is for one thread at a time.
class Interpreter {
 public:
  /// Throws if it cannot be started. `file` is the user's program, by name.
  Interpreter(const std::string& python, const std::string& file);
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  /// Gives it a second to end by itself.
  ~Interpreter();

  // Both throw, with the cause, if the process has ended. It is then of no more use.
  void send(std::string_view request, std::span<const std::byte> media = {});
  /// The next answer, which is valid until the next call.
  std::string_view receive();

 private:
  void send_all(std::span<const std::byte> bytes);
  /// Returns its status. Unless it has ended well, the processes that it started end with it.
  int reap();
  [[noreturn]] void report_end();

  PrintedText printed_;
  std::optional<Descriptor> socket_;
  pid_t process_ = 0;  ///< 0 once it is reaped.
  std::string received_;
  std::size_t taken_ = 0;
};

}  // namespace penstock
