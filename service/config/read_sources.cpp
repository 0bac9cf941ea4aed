#include "pipeline/api/clock.hpp"
#include "service/config/keys.hpp"
#include "service/config/reading.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

Setting merge(const Setting& under, const Setting& over) {
  if (!under.is<Setting::Table>() || !over.is<Setting::Table>()) return over;
  Setting merged = under;
  merged.line = over.line;
  for (const auto& [name, value] : over.table()) merged.set(name, merge(under[name], value));
  return merged;
}

/// Empty if it is not known.
std::string pipeline_of(Reading& reading, const Setting& table, const std::string& key,
                        const Setting& pipelines) {
  const Setting& given = table["pipeline"];
  if (!pipelines.is_set() || !table.is<Setting::Table>()) return "";
  const std::vector<std::string> names = Reading::names_in(pipelines.table());
  if (given.is<std::string>()) {
    if (pipelines[given.text()].is_set()) return given.text();
    reading.refuse_name(given, key + ".pipeline", "pipeline", given.text(), names);
  } else if (!given.is_set()) {
    if (names.size() == 1) return names.front();
    reading.refuse(table, key + ".pipeline",
                   "is required, since there are " + counted(names.size(), "pipeline"));
  }
  return "";
}

/// `param` is one of the type's, and `value` its checked value, which is set.
void note_role(const Param& param, const Setting& value, SourceConfig& source) {
  if (param.role == ParamRole::input) {
    source.location = value.text();
  } else if (param.role == ParamRole::description) {
    source.description = value.text();
  } else if (param.role == ParamRole::loop || param.role == ParamRole::live) {
    if (!value.boolean() || source.loops) return;
    source.endless_by = param.name;
    source.loops = param.role == ParamRole::loop;
  } else if (param.role == ParamRole::start_time || param.role == ParamRole::start_time_origin) {
    source.start_time_key.clear();
  } else if (param.role == ParamRole::channel_names) {
    for (const Setting& name : value.list()) source.channel_names.push_back(name.text());
  } else if (param.role == ParamRole::scale) {
    for (const Setting& scale : value.list()) source.scale.push_back(scale.real());
  }
}

void note_roles(const SourceType& type, SourceConfig& source) {
  source.input_key = key_of(ParamRole::input, type.params);
  source.start_time_key = key_of(ParamRole::start_time, type.params);
  for (const Param& param : type.params) {
    if (const Setting& value = source.params[param.name]; value.is_set())
      note_role(param, value, source);
  }
}

bool may_be_live(const SourceType& type, const SourceConfig& source) {
  if (!source.endless_by.empty()) return true;
  if (const std::string& location = source.location; !location.empty()) {
    return is_uri(location) && !location.starts_with("file://");
  }
  return !type.ends_by_itself || !type.ends_by_itself(source.params);
}

/// It goes by what was written, since the configuration's folder may have a wildcard in its name.
bool may_be_glob(const SourceDraft& source) {
  const std::string written = text_or_empty(source.table[source.config.input_key]);
  return has_wildcard(written) && !is_uri(written);
}

/// `resume`, `watch` and `settle_s`. `common` has the checked keys that all sources take.
void read_file_keys(Reading& reading, const Setting& common, const std::string& key,
                    SourceDraft& source) {
  SourceConfig& config = source.config;
  config.resume = common["resume"].boolean();
  config.watch = common["watch"].boolean();
  const double usual_settle_s = config.watch ? 2 : 0.5;
  config.settle_ns =
      to_ns(common["settle_s"].is_set() ? common["settle_s"].real() : usual_settle_s);
  if (!source.type) return;
  const auto refuse = [&](const std::string& name, const std::string& message) {
    reading.refuse(source.table[name], concat(key, '.', name), message);
  };
  const std::string endless = concat("cannot go with ", config.endless_by, ", since no file ends");
  const std::string needs =
      config.input_key.empty() ? "needs a type with an input" : "needs a " + config.input_key;
  if (config.resume && !config.names_files()) {
    refuse("resume", needs + " that is a path or a glob");
  } else if (config.resume && !config.endless_by.empty()) {
    refuse("resume", endless);
  } else if (config.resume && config.overflow.value_or(Overflow::block) != Overflow::block) {
    refuse("resume", R"(needs overflow = "block", or each run would drop other items)");
  }
  if (config.watch && !may_be_glob(source)) {
    refuse("watch", needs + R"( that is a glob, such as "incoming/*.mp4")");
  } else if (config.watch && !config.endless_by.empty()) {
    refuse("watch", endless);
  }
}

/// A glob's files are called `NAME/...`, and two sources must never share a name.
void check_glob_names(Reading& reading, std::span<const SourceDraft> sources) {
  std::set<std::string> globs;
  for (const SourceDraft& source : sources) {
    if (may_be_glob(source)) globs.insert(source.config.name);
  }
  for (const SourceDraft& source : sources) {
    const std::string& name = source.config.name;
    for (auto end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1)) {
      if (!globs.contains(name.substr(0, end))) continue;
      reading.refuse(
          source.table, "sources." + name,
          "this name is kept for a file of the source " + in_quotes(name.substr(0, end)));
    }
  }
}

/// `given` is the file's `sources`. A disabled camera may be named, and so may a file of a glob.
void check_cameras(Reading& reading, const Templates& templates,
                   std::span<const SourceDraft> sources, const Setting& given) {
  std::map<std::string, const SourceDraft*> by_name;
  std::vector<std::string> videos;
  for (const SourceDraft& source : sources) {
    by_name[source.config.name] = &source;
    if (source.type && source.type->gives == Kind::video) videos.push_back(source.config.name);
  }
  const auto find = [&](const std::string& name) -> const SourceDraft* {
    if (by_name.contains(name)) return by_name[name];
    for (auto end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1)) {
      const auto glob = by_name.find(name.substr(0, end));
      if (glob == by_name.end()) continue;
      if (!glob->second->type || may_be_glob(*glob->second)) return glob->second;
    }
    return nullptr;
  };
  for (const SourceDraft& source : sources) {
    const std::string key = "sources." + source.config.name;
    const Setting& where = source.table["cameras"];
    const std::size_t first = reading.problems.size();
    for (const std::string& name : source.config.cameras) {
      const SourceDraft* camera = find(name);
      if (!camera && !given[name].is_set()) {
        reading.refuse_name(where, key + ".cameras", "video source", name, videos);
      } else if (camera && camera->type && camera->type->gives != Kind::video) {
        reading.refuse(where, key + ".cameras",
                       concat(in_quotes(name), " gives ", name_of(camera->type->gives),
                              ", and a camera must give video"));
      }
    }
    templates.take_blame(reading, first, key);
  }
}

}  // namespace

Templates::Templates(const Setting& templates) : templates_(templates) {
  for (const auto& [name, table] : templates.table()) note_lines(table, name);
}

void Templates::note_lines(const Setting& value, const std::string& name) {
  by_line_.emplace(value.line, name);
  if (value.is<Setting::List>()) {
    for (const Setting& element : value.list()) note_lines(element, name);
  } else if (value.is<Setting::Table>()) {
    for (const auto& member : value.table()) note_lines(member.second, name);
  }
}

Setting Templates::apply(Reading& reading, const Setting& table, const std::string& key) {
  Setting merged = table;
  std::set<std::string> met;
  std::string user = key;
  for (const Setting* name = &table["template"]; name->is_set();) {
    if (!name->is<std::string>()) {
      reading.refuse(*name, user + ".template", "must be a template's name");
      return {};
    }
    const Setting& under = templates_[name->text()];
    if (!under.is_set()) {
      reading.refuse_name(*name, user + ".template", "template", name->text(),
                          Reading::names_in(templates_.table()));
      return {};
    }
    if (!met.insert(name->text()).second) {
      reading.refuse(*name, user + ".template", "templates use each other in a cycle");
      return {};
    }
    used_.insert(name->text());
    user = "templates." + name->text();
    if (!under.is<Setting::Table>()) {
      reading.checker.check({}, under, user);
      return {};
    }
    merged = merge(under, merged);
    name = &under["template"];
  }
  return merged;
}

void Templates::take_blame(Reading& reading, std::size_t first, const std::string& key) const {
  for (Problem& problem : std::span(reading.problems).subspan(first)) {
    if (const auto owner = by_line_.find(problem.line); owner != by_line_.end()) {
      problem.key.replace(0, key.size(), "templates." + owner->second);
    }
  }
}

void Templates::check_unused(Reading& reading) {
  std::vector<Param> any_key = source_keys();
  for (const auto& [name, type] : reading.registry.sources()) {
    any_key.insert(any_key.end(), type.params.begin(), type.params.end());
  }
  for (Param& param : any_key) param.is_required = false;
  for (const auto& [name, table] : templates_.table()) {
    if (!used_.contains(name)) reading.checker.check(any_key, table, "templates." + name);
  }
}

SourceDraft read_source(Reading& reading, const std::string& name, const Setting& table,
                        const Setting& pipelines) {
  const std::string key = "sources." + name;
  const auto checked =
      reading.check_typed(reading.registry.sources(), "source", source_keys(), table, key);
  if (checked.can_make) {
    reading.try_make(checked.params, key, [&] { checked.type->make(checked.params); });
  }
  const Setting& common = checked.common;
  SourceConfig source{.name = name,
                      .type = text_or_empty(common["type"]),
                      .pipeline = pipeline_of(reading, table, key, pipelines),
                      .ring_slots = count_or_zero(common["ring_slots"]),
                      .max_open = count_or_zero(common["max_open"]),
                      .params = checked.params,
                      .overrides = common["stages"],
                      .enabled = common["enabled"].boolean()};
  for (const auto& [label, value] : common["labels"].table()) source.labels[label] = value.text();
  for (const Setting& camera : common["cameras"].list()) source.cameras.push_back(camera.text());
  if (common["overflow"].is_set()) {
    source.overflow = choice_of<Overflow>(source_keys(), common, "overflow");
  }
  if (checked.type) note_roles(*checked.type, source);
  if (checked.can_make) source.may_be_live = may_be_live(*checked.type, source);
  SourceDraft draft{std::move(source), checked.type, table};
  read_file_keys(reading, common, key, draft);
  return draft;
}

std::vector<SourceDraft> read_sources(Reading& reading, Templates& templates, const Setting& file) {
  std::vector<SourceDraft> sources;
  for (const auto& [name, given] : file["sources"].table()) {
    const std::string key = "sources." + name;
    reading.check_name_of(given, key, name);
    const Setting table = templates.apply(reading, given, key);
    if (!table.is_set()) continue;
    const std::size_t first = reading.problems.size();
    sources.push_back(read_source(reading, name, table, file["pipelines"]));
    templates.take_blame(reading, first, key);
  }
  check_glob_names(reading, sources);
  check_cameras(reading, templates, sources, file["sources"]);
  return sources;
}

}  // namespace penstock
