#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <string>
#include <thread>

#include "service/run/added_sources.hpp"
#include "service/run/deployment.hpp"
#include "service/run/read_token.hpp"
#include "service/run/service.hpp"
#include "service/run/state_lock.hpp"

namespace penstock {

/// Keeps a deployment in step with the configuration file and the saved sources. Any thread may
/// call it, and changes take turns. A thread of its own answers SIGHUP and watches the files.
class Changes {
 public:
  /// Starts `config`, which has been through `apply_options`, or throws. `read_token` is
  /// set up as soon as a configuration without a token runs.
  Changes(Config config, RunOptions options, const Registry& registry, Deployment& deployment,
          ReadToken& read_token);

  Verdict reload();
  Verdict put_source(const std::string& name, const std::string& json);
  Verdict delete_source(const std::string& name);
  Verdict set_paused(const std::string& pipeline, bool paused);

  /// Refuses changes from now on. False if one is still under way after `limit`.
  bool close(std::chrono::milliseconds limit);
  /// Closes, if every source has finished and no other is to be expected.
  bool close_if_done();

  std::string token() const;
  ChangeStats stats() const;

 private:
  template <class Change>
  Verdict in_turn(const Change& change);
  void watch(const std::stop_token& stop);

  // In turn.
  Verdict reload_because(const char* cause);
  Verdict try_reload();
  /// Returns what it did, in words. If it throws, what ran runs on.
  std::string apply(Config config);
  std::string read_token(const ServiceConfig& service);
  void add_to(Plan& plan, const SourceConfig& source, const Deployment::Parts& parts,
              const Shard& shard);
  Verdict change_source(const std::string& name, const std::function<Verdict()>& save);
  void note_added();
  /// Lists the globs that have `watch` again, if that is due.
  void look_for_files();

  const RunOptions options_;
  const Registry& registry_;
  Deployment& deployment_;
  ReadToken& read_token_;
  std::atomic<bool> closed_ = false;

  std::mutex turn_;  ///< Around the members from here to the next mutex.
  Config config_;
  Shard shard_;
  std::shared_ptr<ProgressStore> store_;  ///< Null until a source has `resume`.
  Plan plan_;
  std::int64_t next_listing_ns_ = 0;
  StateLock lock_;
  AddedSources added_;
  FileWatch files_;
  bool stays_up_ = false;
  bool is_fed_over_http_ = false;  ///< Once true, it stays so.

  mutable std::mutex shown_mutex_;  ///< A scrape never waits for a change.
  std::string token_;
  ChangeStats stats_;

  std::jthread watcher_;
};

}  // namespace penstock
