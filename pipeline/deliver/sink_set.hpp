#pragma once

#include <memory>
#include <string>
#include <vector>

#include "pipeline/deliver/feeds.hpp"
#include "pipeline/deliver/sink_runner.hpp"

namespace penstock {

/// A runtime's sinks, and those on their way out. Its owner holds a lock around every call.
class SinkSet {
 public:
  // These two return the sink that has been put out, or null. It is told to `leave` once no
  // pipeline has it among its feeds.
  SinkRunner* install(const std::shared_ptr<SinkRunner>& sink);
  SinkRunner* remove(const std::string& name, bool is_watcher);
  /// They are destroyed here, and never by the dispatcher or a source letting go of a list.
  void destroy_ended();
  void reroute(const SinkOptions& options);

  std::vector<SinkFeed> feeds_of(const std::string& pipeline) const;
  /// The sinks of `before`, with today's watchers.
  std::vector<SinkFeed> with_current_watchers(std::vector<SinkFeed> before) const;
  const std::vector<SinkFeed>& installed() const { return installed_; }
  /// Those on their way out too.
  std::vector<SinkRunner*> all() const;
  /// The counts of all that have been put out, watchers apart.
  SinkStats former() const;

 private:
  std::vector<SinkFeed>::iterator find(const std::string& name, bool is_watcher);

  std::vector<SinkFeed> installed_;
  std::vector<std::shared_ptr<SinkRunner>> leaving_;
  SinkStats destroyed_;
};

}  // namespace penstock
