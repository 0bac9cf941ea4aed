#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "plugins/stages/python/interpreter.hpp"

namespace penstock {

/// A user's file as it was when the configuration was read, and how to run it.
struct Script {
  std::string file;
  std::string text;
  std::string python;
  bool wants_frames = false;
  double timeout_s = 0;

  bool operator==(const Script&) const = default;
};

/// Tries scripts out. A stage is made several times for one reading of the configuration, and
/// loading may take long, so each is loaded once. Any thread may use it.
class Checks {
 public:
  /// Throws, with the cause, if the script cannot be loaded.
  void run(const Script& script);
  /// The interpreter that has loaded it for its check. Null if that has been taken.
  std::unique_ptr<Interpreter> take(const Script& script);

 private:
  struct Passed {
    Script script;
    std::unique_ptr<Interpreter> interpreter;
  };

  std::mutex loading_mutex_;  ///< Held through `run`, which `take` must not wait for.
  std::mutex mutex_;
  std::deque<Passed> passed_;
};

/// Runs a script for all the sources of one stage. An interpreter that has ended starts again with
/// the next request. Any thread may use it, and they take turns.
class Program {
 public:
  explicit Program(Script script) : script_(std::move(script)) {}

  const Script& script() const { return script_; }

  /// The first call gets an interpreter, so that no item waits for the script's imports.
  void warm_up(Checks& checks);

  /// Adds `count` answers. Those that the interpreter did not live to give are errors.
  void ask(std::string_view request, std::span<const std::byte> media, std::size_t count,
           std::deque<std::string>& answers);

  /// Lets go of a source's instance of the script's class.
  void forget(std::uint64_t source);

 private:
  const Script script_;
  std::once_flag warmed_up_;
  std::mutex mutex_;
  std::unique_ptr<Interpreter> interpreter_;
};

}  // namespace penstock
