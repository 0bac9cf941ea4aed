#include "plugins/stages/python/program.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

using nlohmann::json;

std::unique_ptr<Interpreter> load(const Script& script) {
  auto interpreter = std::make_unique<Interpreter>(script.python, script.file);
  const json request{{"timeout_s", script.timeout_s}, {"frames", script.wants_frames}};
  interpreter->send(request.dump(), std::as_bytes(std::span(script.text)));
  const json answer = json::parse(interpreter->receive());
  if (answer.is_object()) throw std::runtime_error(answer.at("error").get<std::string>());
  return interpreter;
}

}  // namespace

void Checks::run(const Script& script) {
  constexpr std::size_t kRemembered = 64;
  const std::lock_guard loading(loading_mutex_);
  if (std::ranges::count(passed_, script, &Passed::script) > 0) return;
  std::unique_ptr<Interpreter> interpreter = load(script);
  const std::lock_guard lock(mutex_);
  // Earlier texts of this file are of no more use, and one may still have its interpreter.
  std::erase_if(passed_, [&](const Passed& each) {
    return each.script.file == script.file && each.script.text != script.text;
  });
  if (passed_.size() == kRemembered) passed_.pop_front();
  passed_.push_back({script, std::move(interpreter)});
}

std::unique_ptr<Interpreter> Checks::take(const Script& script) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(passed_, script, &Passed::script);
  return found == passed_.end() ? nullptr : std::move(found->interpreter);
}

void Program::warm_up(Checks& checks) {
  std::call_once(warmed_up_, [&] {
    const std::lock_guard lock(mutex_);
    interpreter_ = checks.take(script_);
    try {
      if (!interpreter_) interpreter_ = load(script_);
    } catch (const std::exception& error) {
      log(LogLevel::warn, script_.file, " will be loaded again: ", error.what());
    }
  });
}

void Program::ask(std::string_view request, std::span<const std::byte> media, std::size_t count,
                  std::deque<std::string>& answers) {
  const std::size_t wanted = answers.size() + count;
  const std::lock_guard lock(mutex_);
  try {
    if (!interpreter_) interpreter_ = load(script_);
    interpreter_->send(request, media);
    while (answers.size() < wanted) answers.emplace_back(interpreter_->receive());
  } catch (const std::exception& error) {
    interpreter_.reset();
    const json answer{{"error", error.what()}};
    answers.resize(wanted, answer.dump(-1, ' ', false, json::error_handler_t::replace));
  }
}

void Program::forget(std::uint64_t source) {
  const std::lock_guard lock(mutex_);
  if (!interpreter_) return;
  try {
    interpreter_->send(concat(R"({"source":)", source, '}'));
    interpreter_->receive();
  } catch (const std::exception& error) {
    interpreter_.reset();
    log(LogLevel::warn, script_.file, ": at the end of a source, ", error.what());
  }
}

}  // namespace penstock
