#pragma once

#include <map>
#include <string>
#include <vector>

#include "service/config/added_source.hpp"
#include "service/run/assignment.hpp"
#include "service/run/control.hpp"
#include "service/run/saved_sources.hpp"

namespace penstock {

/// The sources that were added over HTTP: what is saved, and which of it fits the configuration.
/// For one thread at a time.
class AddedSources {
 public:
  AddedSources(const Registry& registry, std::string state_dir)
      : registry_(registry), state_dir_(std::move(state_dir)) {}

  /// Reads them again and checks each, logging those that cannot run, which stay saved. If their
  /// file cannot be read, the last ones read count.
  void refresh(const Config& config, const GraphOf& graph_of);

  // These two change nothing unless they have saved the change. `plan` is what runs.
  Verdict put(const std::string& name, const std::string& json, const Config& config,
              const GraphOf& graph_of, const Plan& plan);
  Verdict remove(const std::string& name, const Config& config);

  const std::map<std::string, SourceConfig>& fitting() const { return fitting_; }
  /// What keeps the others from running.
  std::vector<Problem> problems() const;

 private:
  /// Throws if the file cannot be read, and from then on until the next `refresh`.
  SavedSources read();

  const Registry& registry_;
  const std::string state_dir_;
  SavedSources saved_;
  std::map<std::string, SourceConfig> fitting_;
  std::map<std::string, std::vector<Problem>> misfits_;
  std::string fault_;
};

}  // namespace penstock
