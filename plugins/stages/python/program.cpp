#include "plugins/stages/python/program.hpp"

#include <nlohmann/json.hpp>

#include "pipeline/api/log.hpp"

namespace penstock {

using nlohmann::json;

std::unique_ptr<Interpreter> Program::start() const {
  auto interpreter = std::make_unique<Interpreter>(script_.python, script_.file);
  const json request{{"timeout_s", script_.timeout_s}, {"frames", script_.wants_frames}};
  interpreter->send(request.dump(), std::as_bytes(std::span(script_.text)));
  const json answer = json::parse(interpreter->receive());
  if (answer.is_object()) throw std::runtime_error(answer.at("error").get<std::string>());
  return interpreter;
}

void Program::ask(std::string_view request, std::span<const std::byte> media, std::size_t count,
                  std::deque<std::string>& answers) {
  const std::size_t wanted = answers.size() + count;
  const std::lock_guard lock(mutex_);
  try {
    if (!interpreter_) interpreter_ = start();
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
