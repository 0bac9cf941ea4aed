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

/// Runs a script for all the sources of one stage. Its interpreter starts with the first request,
/// and again after it has ended. Any thread may use it, and they take turns.
class Program {
 public:
  explicit Program(Script script) : script_(std::move(script)) {}

  const Script& script() const { return script_; }

  /// Throws, with the cause, if the script cannot be loaded.
  void check() const { start(); }

  /// Adds `count` answers. Those that the interpreter did not live to give are errors.
  void ask(std::string_view request, std::span<const std::byte> media, std::size_t count,
           std::deque<std::string>& answers);

  /// Lets go of a source's instance of the script's class.
  void forget(std::uint64_t source);

 private:
  std::unique_ptr<Interpreter> start() const;

  const Script script_;
  std::mutex mutex_;
  std::unique_ptr<Interpreter> interpreter_;
};

}  // namespace penstock
