#include "service/run/changes.hpp"

#include <malloc.h>

#include <algorithm>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/small_file.hpp"
#include "pipeline/device/thread.hpp"
#include "service/config/named_files.hpp"
#include "service/monitor/logging.hpp"
#include "service/run/settings.hpp"
#include "service/run/signals.hpp"
#include "service/run/tuning.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 100ms;
/// A file must stay as it is from one look to the next before it is read.
constexpr std::uint64_t kTicksPerLook = 5;
/// The least pause between two listings for `watch`. A large folder gets ten times as long as its
/// listing took.
constexpr std::int64_t kListingPauseNs = kNsPerSecond / 2;

GraphOf graphs_of(const Deployment::Parts& parts) {
  return [&parts](const std::string& name) -> const StageGraph& {
    return parts.pipelines.at(name).graph();
  };
}

}  // namespace

Changes::Changes(Config config, RunOptions options, const Registry& registry,
                 Deployment& deployment, ReadToken& read_token)
    : options_(std::move(options)),
      registry_(registry),
      deployment_(deployment),
      read_token_(read_token),
      added_(registry, config.service.state_dir) {
  files_.add(options_.config_path, config.stamp);
  apply(std::move(config));
  watcher_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
}

template <class Change>
Verdict Changes::in_turn(const Change& change) {
  const std::scoped_lock turn(turn_);
  if (closed_) return {Verdict::Kind::failed, "the service is stopping"};
  try {
    return change();
  } catch (const std::exception& error) {
    log(LogLevel::error, error.what());
    note_added();
    return {Verdict::Kind::failed, printable(error.what())};
  }
}

void Changes::watch(const std::stop_token& stop) {
  name_this_thread("reload");
  for (std::uint64_t tick = 1; sleep_unless(stop, kTick); ++tick) {
    in_turn([&]() -> Verdict {
      if (take_hangup()) return reload_because("SIGHUP");
      if (tick % kTicksPerLook == 0 && files_.has_settled_change()) {
        return reload_because("a file changed");
      }
      deployment_.sweep();
      look_for_files();
      if (deployment_.supervisor().has_late()) deployment_.follow(plan_);
      return {};
    });
  }
}

void Changes::look_for_files() {
  const std::int64_t start_ns = steady_ns();
  if (start_ns < next_listing_ns_) return;
  bool has_listed = false;
  for (auto& [name, assignment] : plan_) {
    if (!assignment->recipe.config.watch) continue;
    assignment = relist(*assignment, shard_);
    has_listed = true;
  }
  if (has_listed) deployment_.follow(plan_);
  const std::int64_t end_ns = steady_ns();
  next_listing_ns_ = end_ns + std::max(kListingPauseNs, 10 * (end_ns - start_ns));
}

Verdict Changes::reload() {
  return in_turn([this] { return reload_because("HTTP"); });
}

Verdict Changes::reload_because(const char* cause) {
  Verdict verdict = try_reload();
  if (files_.is_awaiting()) {
    log(LogLevel::info, "reload put off (", cause, "): ", verdict.message);
    return verdict;
  }
  deployment_.sweep();
  // Sinks and pipelines reserve large buffers, whose pages the allocator would otherwise keep.
  malloc_trim(0);
  const bool is_ok = verdict.kind == Verdict::Kind::done;
  if (!is_ok) {
    for (const Problem& problem : verdict.problems) {
      log(LogLevel::error, describe(options_.config_path, problem));
    }
    verdict.message += "; the old configuration runs on";
  }
  {
    const std::scoped_lock lock(shown_mutex_);
    ++(is_ok ? stats_.good_reloads : stats_.failed_reloads);
    stats_.config_ok = is_ok;
  }
  log(is_ok ? LogLevel::info : LogLevel::error, is_ok ? "reloaded (" : "reload failed (", cause,
      "): ", verdict.message);
  return verdict;
}

Verdict Changes::try_reload() try {
  files_.begin_round();
  const std::string& path = options_.config_path;
  const std::string stamp = stamp_of(path);
  files_.add(path, stamp);
  // Opening a pipe could wait for ever.
  if (stamp.empty()) {
    return {Verdict::Kind::invalid, printable(path) + " is missing, or is not a regular file"};
  }
  std::vector<Problem> problems;
  std::optional<Config> config = load_config(path, registry_, problems);
  const auto watched = config ? watched_paths(*config, registry_) : std::vector<std::string>();
  if (const auto unfinished = files_.await_writer(watched)) {
    return {
        Verdict::Kind::conflict,
        printable(*unfinished) + " is still being written, and will be applied once it is closed"};
  }
  if (!config) {
    return {Verdict::Kind::invalid, "the file has " + counted(problems.size(), "problem"),
            problems};
  }
  apply_options(*config, options_);
  problems = fixed_key_changes(config_.service, config->service);
  if (!problems.empty()) {
    return {Verdict::Kind::conflict, "a change to " + problems[0].key + " needs a restart",
            problems};
  }
  std::string message = apply(std::move(*config));
  // Taking the last source away is no reason to end, since the next change may bring another.
  stays_up_ = stays_up_ || std::ranges::all_of(plan_, [](const Plan::value_type& entry) {
                return entry.second->inputs.empty();
              });
  problems = added_.problems();
  if (!problems.empty()) message += "; not every saved source can run";
  return {Verdict::Kind::done, message, problems};
} catch (const std::exception& error) {
  return {Verdict::Kind::failed, printable(error.what())};
}

std::string Changes::apply(Config config) {
  const ServiceConfig& service = config.service;
  std::string next_token = read_token(service);
  lock_.take_for(service);
  if (!store_ && std::ranges::any_of(config.sources, &SourceConfig::resume)) {
    store_ = std::make_shared<ProgressStore>(service.shared_state_dir, config.folder);
  }
  Deployment::Parts parts = deployment_.prepare(config, files_);

  const std::uint32_t index = options_.shard_index.value_or(0);
  const Shard shard(config.sources, index, service.shards);
  Plan plan;
  for (const SourceConfig& source : config.sources) add_to(plan, source, parts, shard);
  added_.refresh(config, graphs_of(parts));
  for (const auto& [name, source] : added_.fitting()) add_to(plan, source, parts, Shard());

  set_log_level(service.log_level);
  if (index >= service.shards) {
    log(LogLevel::warn, "shard ", index, " has none of the file's sources: shards is ",
        service.shards);
  } else if (service.shards > 1 && service.shards != config_.service.shards) {
    log(LogLevel::info, "this is shard ", index, " of ", service.shards, ", counted from 0");
  }
  std::string summary = deployment_.commit(std::move(parts), plan);
  files_.end_round();
  stays_up_ =
      (config.sources.empty() && !next_token.empty()) ||
      std::ranges::any_of(config.sources, &SourceConfig::watch) ||
      (service.shards > 1 && std::ranges::any_of(config.sources, &SourceConfig::may_be_live));
  shard_ = shard;
  plan_ = std::move(plan);
  config_ = std::move(config);
  note_added();
  if (next_token.empty()) read_token_.get();
  const std::scoped_lock lock(shown_mutex_);
  token_ = std::move(next_token);
  return summary;
}

std::string Changes::read_token(const ServiceConfig& service) {
  const std::string& path = service.token_file;
  if (path.empty()) return service.token;
  files_.add(path, stamp_of(path));
  return path == config_.service.token_file && is_pipe(path) ? token() : read_token_file(path);
}

void Changes::add_to(Plan& plan, const SourceConfig& source, const Deployment::Parts& parts,
                     const Shard& shard) {
  if (!source.enabled) return;
  const Deployment::PipelinePart& part = parts.pipelines.at(source.pipeline);
  Recipe recipe{source, &registry_.sources().at(source.type), part.pipeline,
                tuning_of(part.config, source.overrides, registry_)};
  recipe.files = files_.digest(named_files(recipe.type->params, source.params));
  recipe.files.merge(files_.digest(named_files(source.overrides, part.config, registry_)));
  if (source.resume) recipe.store = store_;
  const auto before = plan_.find(source.name);
  plan[source.name] =
      assign(std::move(recipe), shard, before == plan_.end() ? nullptr : before->second.get());
}

Verdict Changes::put_source(const std::string& name, const std::string& json) {
  return change_source(
      name, [&] { return added_.put(name, json, config_, graphs_of(deployment_.parts()), plan_); });
}

Verdict Changes::delete_source(const std::string& name) {
  return change_source(name, [&] { return added_.remove(name, config_); });
}

Verdict Changes::change_source(const std::string& name, const std::function<Verdict()>& save) {
  return in_turn([&] {
    lock_.take_for(config_.service);
    Verdict verdict = save();
    if (verdict.kind != Verdict::Kind::done && verdict.kind != Verdict::Kind::created)
      return verdict;
    // A saved source that a source of the file has displaced was not running.
    if (!config_.source_names.contains(name)) plan_.erase(name);
    if (const auto source = added_.fitting().find(name); source != added_.fitting().end()) {
      add_to(plan_, source->second, deployment_.parts(), Shard());
    }
    deployment_.follow(plan_);
    note_added();
    log(LogLevel::info, "source ", in_quotes(name), ": ", verdict.message, " over HTTP");
    return verdict;
  });
}

void Changes::note_added() {
  const bool is_ok = added_.problems().empty();
  is_fed_over_http_ = is_fed_over_http_ || !is_ok || !added_.fitting().empty();
  const std::scoped_lock lock(shown_mutex_);
  stats_.saved_sources_ok = is_ok;
}

Verdict Changes::set_paused(const std::string& pipeline, bool paused) {
  return in_turn([&]() -> Verdict {
    const auto& pipelines = deployment_.parts().pipelines;
    const auto part = pipelines.find(pipeline);
    if (part == pipelines.end()) {
      return {Verdict::Kind::not_found, "unknown pipeline " + in_quotes(pipeline)};
    }
    part->second.pipeline->set_paused(paused);
    log(LogLevel::info, "pipeline ", in_quotes(pipeline), paused ? ": paused" : ": resumed");
    return {.message = paused ? "paused" : "resumed"};
  });
}

bool Changes::close(std::chrono::milliseconds limit) {
  closed_ = true;
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!std::unique_lock(turn_, std::try_to_lock)) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

// In the middle of a change it may well look as if all were done.
bool Changes::close_if_done() {
  const std::unique_lock turn(turn_, std::try_to_lock);
  if (!turn || stays_up_ || is_fed_over_http_) return false;
  if (deployment_.supervisor().wait(0ms) && deployment_.runtime().sinks_idle()) closed_ = true;
  return closed_;
}

std::string Changes::token() const {
  const std::scoped_lock lock(shown_mutex_);
  return token_;
}

ChangeStats Changes::stats() const {
  const std::scoped_lock lock(shown_mutex_);
  return stats_;
}

}  // namespace penstock
