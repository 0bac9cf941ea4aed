#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "pipeline/api/registry.hpp"
#include "pipeline/runtime/runtime.hpp"
#include "service/monitor/metrics.hpp"

namespace penstock {

/// What came of a request to change the service.
struct Verdict {
  enum class Kind : std::uint8_t { done, created, not_found, invalid, conflict, failed };

  Kind kind = Kind::done;
  std::string message;  ///< One line, with no secret in it.
  std::vector<Problem> problems;
};

/// What runs at one moment. No pipeline is removed while it is being looked at.
struct Running {
  std::span<Pipeline* const> pipelines;
  std::span<const WatchedSource> sources;
};

/// What HTTP asks of the service. The functions are called on the server's threads.
struct Control {
  Runtime& runtime;
  const Registry& registry;
  /// Empty if there is none. A reload may change it.
  std::function<std::string()> token;
  /// What opens the read routes while there is none.
  std::function<std::string()> read_token;
  std::function<std::string()> metrics;
  std::function<bool()> is_stopping;
  /// `look` must be quick, and may keep an attachment but no pipeline.
  std::function<void(const std::function<void(const Running&)>& look)> inspect;

  // These wait for their turn, and then until the change is made or refused.
  std::function<Verdict(const std::string& pipeline, bool paused)> set_paused;
  std::function<Verdict()> reload;
  /// `json` is the request's body, unread.
  std::function<Verdict(const std::string& name, const std::string& json)> put_source;
  std::function<Verdict(const std::string& name)> delete_source;
};

}  // namespace penstock
