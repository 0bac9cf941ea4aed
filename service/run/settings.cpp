#include "service/run/settings.hpp"

#include "pipeline/api/small_file.hpp"
#include "service/config/keys.hpp"

namespace penstock {

void apply_options(Config& config, const RunOptions& options) {
  if (options.listen) config.service.listen = *options.listen;
  if (!options.device.empty()) {
    config.service.device = options.device;
    for (PipelineConfig& pipeline : config.pipelines) pipeline.device.clear();
  }
  config.service.shared_state_dir = config.service.state_dir;
  if (const std::uint32_t shard = options.shard_index.value_or(0); shard > 0) {
    config.service.state_dir += concat("/shard-", shard);
  }
}

std::vector<Problem> fixed_key_changes(const ServiceConfig& running, const ServiceConfig& next) {
  std::vector<Problem> problems;
  const auto compare = [&](const char* key, auto member) {
    if (running.*member == next.*member) return;
    problems.push_back({0, concat("service.", key),
                        "cannot change while the service runs; put it back, or restart"});
  };
  compare("listen", &ServiceConfig::listen);
  compare("state_dir", &ServiceConfig::state_dir);
  compare("plugin_dirs", &ServiceConfig::plugin_dirs);
  compare("pinned_memory_mb", &ServiceConfig::pinned_memory_mb);
  compare("device_memory_mb", &ServiceConfig::device_memory_mb);
  compare("decoder_sessions", &ServiceConfig::decoder_sessions);
  compare("decoder_cores", &ServiceConfig::decoder_cores);
  compare("log_format", &ServiceConfig::log_format);
  if (next.token_file != running.token_file && is_pipe(next.token_file)) {
    problems.push_back({0, "service.token_file", "a pipe is read at start-up only"});
  }
  return problems;
}

// An editor's line ending is no part of a token.
std::string read_token_file(const std::string& path) {
  constexpr std::size_t kMaxTokenBytes = 4096;
  try {
    std::string token = read_small_file(path, kMaxTokenBytes);
    token.erase(token.find_last_not_of(" \t\r\n") + 1);
    if (const std::string complaint = check_token(token); !complaint.empty()) {
      throw std::runtime_error(complaint);
    }
    return token;
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(concat("token_file ", path, ": ", error.what()));
  }
}

}  // namespace penstock
