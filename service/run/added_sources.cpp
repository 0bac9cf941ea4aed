#include "service/run/added_sources.hpp"

#include <algorithm>

#include "service/text.hpp"

namespace penstock {
namespace {

/// The complaint, or "". Names under a source of the file are kept for the files of its glob.
std::string check_clash(const std::string& name, const Config& config) {
  for (auto end = name.find('/');; end = name.find('/', end + 1)) {
    if (const std::string owner = name.substr(0, end); config.source_names.contains(owner)) {
      return "the configuration file has the source " + in_quotes(owner);
    }
    if (end == std::string::npos) return "";
  }
}

/// Only when it is added: a camera that goes later is no reason to stop its sensor.
void check_cameras(const SourceConfig& source, Kind gives, const Plan& plan,
                   std::vector<Problem>& problems) {
  for (const std::string& camera : source.cameras) {
    const auto has_it = [&](const Plan::value_type& entry) {
      const Assignment& other = *entry.second;
      return other.recipe.type->gives == Kind::video && other.inputs.contains(camera);
    };
    if (camera == source.name ? gives == Kind::video : std::ranges::any_of(plan, has_it)) continue;
    problems.push_back({0, concat("sources.", source.name, ".cameras"),
                        in_quotes(camera) + " is no video source of this process"});
  }
}

}  // namespace

void AddedSources::refresh(const Config& config, const GraphOf& graph_of) {
  fault_.clear();
  try {
    saved_ = read();
  } catch (const std::runtime_error& error) {
    log(LogLevel::error, "saved sources: ", error.what());
  }
  fitting_.clear();
  misfits_.clear();
  for (const auto& [name, json] : saved_) {
    std::vector<Problem> problems;
    if (const std::string clash = check_clash(name, config); !clash.empty()) {
      problems.push_back({0, "sources." + name, clash});
    } else if (auto source = read_added_source(name, json, config, registry_, graph_of, problems)) {
      fitting_[name] = std::move(*source);
    }
    for (const Problem& problem : problems) {
      log(LogLevel::error, "saved source ", in_quotes(name), " is kept, and not run: ", problem.key,
          ": ", problem.message);
      misfits_[name].push_back(problem);
    }
  }
}

SavedSources AddedSources::read() {
  try {
    if (fault_.empty()) return read_saved_sources(state_dir_);
  } catch (const std::runtime_error& error) {
    fault_ = concat(error.what(), "; repair or remove it, and reload");
  }
  throw std::runtime_error(fault_);
}

Verdict AddedSources::put(const std::string& name, const std::string& json, const Config& config,
                          const GraphOf& graph_of, const Plan& plan) {
  if (std::string clash = check_clash(name, config); !clash.empty()) {
    return {Verdict::Kind::conflict, std::move(clash)};
  }
  std::vector<Problem> problems;
  const auto source = read_added_source(name, json, config, registry_, graph_of, problems);
  if (source) check_cameras(*source, registry_.sources().at(source->type).gives, plan, problems);
  if (!problems.empty()) {
    return {Verdict::Kind::invalid, "the source has " + counted(problems.size(), "problem"),
            problems};
  }
  // Read afresh, so that a file which has been damaged meanwhile is not written over.
  SavedSources saved = read();
  const bool is_new = saved.insert_or_assign(name, json).second;
  try {
    write_saved_sources(state_dir_, saved);
  } catch (const std::length_error& error) {
    return {Verdict::Kind::conflict, error.what()};
  }
  saved_[name] = json;
  fitting_[name] = *source;
  misfits_.erase(name);
  return is_new ? Verdict{Verdict::Kind::created, "added"} : Verdict{.message = "replaced"};
}

Verdict AddedSources::remove(const std::string& name, const Config& config) {
  SavedSources saved = read();
  if (saved.erase(name) > 0) {
    write_saved_sources(state_dir_, saved);
  } else if (!saved_.contains(name)) {
    std::string clash = check_clash(name, config);
    if (clash.empty()) return {Verdict::Kind::not_found, "unknown source " + in_quotes(name)};
    return {Verdict::Kind::conflict, std::move(clash)};
  }
  saved_.erase(name);
  fitting_.erase(name);
  misfits_.erase(name);
  return {.message = "removed"};
}

std::vector<Problem> AddedSources::problems() const {
  std::vector<Problem> all;
  if (!fault_.empty()) all.push_back({0, "", fault_});
  for (const auto& [name, own] : misfits_) all.insert(all.end(), own.begin(), own.end());
  return all;
}

}  // namespace penstock
