#include "pipeline/plan/stage_graph.hpp"

#include <algorithm>
#include <set>

#include "pipeline/api/log.hpp"
#include "pipeline/plan/segments.hpp"

namespace penstock {
namespace {

constexpr std::string_view kSourceName = "source";

std::string join_kinds(std::span<const Kind> kinds) {
  std::string text;
  for (const Kind kind : kinds) text += concat(text.empty() ? "" : " or ", name_of(kind));
  return text;
}

/// Walks the specs depth first, so that each stage is made after its inputs, whatever their order.
class Builder {
 public:
  Builder(const Shape& source, const std::vector<StageSpec>& specs, std::vector<Problem>& problems)
      : specs_(specs), problems_(problems), marks_(specs.size()), nodes_(specs.size()) {
    graph_.source = source;
    if (source.kind == Kind::objects) graph_.source.parts = ObjectParts::all();
    graph_.segments.resize(1);
  }

  std::optional<StageGraph> build() && {
    if (specs_.size() > kMaxStages) {
      refuse(specs_[kMaxStages], "", concat("a pipeline has at most ", kMaxStages, " stages"));
      return std::nullopt;
    }
    check_names();
    for (std::size_t spec = 0; spec < specs_.size(); ++spec) visit(spec);
    if (refused_ || graph_.nodes.size() < specs_.size()) return std::nullopt;
    return std::move(graph_);
  }

 private:
  enum class Mark : std::uint8_t { unseen, open, done };

  void check_names() {
    std::set<std::string_view> seen;
    for (const StageSpec& spec : specs_) {
      if (spec.name == kSourceName || spec.name == kHealthStage) {
        refuse(spec, "name", concat('"', spec.name, "\" is reserved"));
      } else if (!seen.insert(spec.name).second && spec.type) {
        refuse(spec, "name",
               concat("another stage is named \"", spec.name, "\"; give this one a name"));
      }
    }
  }

  /// The stage's node, or none if it or something before it has a problem.
  std::optional<int> visit(std::size_t index) {
    if (marks_[index] == Mark::done) return nodes_[index];
    marks_[index] = Mark::open;
    path_.push_back(index);
    nodes_[index] = make(index);
    path_.pop_back();
    marks_[index] = Mark::done;
    return nodes_[index];
  }

  std::optional<int> follow(const StageSpec& from, const char* key, std::size_t target) {
    if (marks_[target] != Mark::open) return visit(target);
    std::string cycle = specs_[target].name;
    for (auto step = path_.rbegin(); *step != target; ++step) cycle += " -> " + specs_[*step].name;
    return refuse(from, key,
                  concat("the stages form a cycle: ", cycle, " -> ", specs_[target].name));
  }

  std::optional<int> resolve(const StageSpec& from, const char* key, const std::string& name) {
    if (name == kSourceName) return StageGraph::kSource;
    const auto target = std::ranges::find(specs_, name, &StageSpec::name);
    if (target != specs_.end()) {
      return follow(from, key, static_cast<std::size_t>(target - specs_.begin()));
    }
    std::vector<std::string> known{std::string(kSourceName)};
    for (const StageSpec& spec : specs_) {
      if (&spec != &from) known.push_back(spec.name);
    }
    return refuse(from, key, concat("no stage is named \"", name, '"', suggest(name, known)));
  }

  std::optional<int> make(std::size_t index) {
    const StageSpec& spec = specs_[index];
    std::vector<std::optional<int>> inputs;
    for (const auto& name : spec.inputs) inputs.push_back(resolve(spec, "inputs", name));
    if (spec.inputs.empty()) {
      inputs.push_back(index == 0 ? StageGraph::kSource : follow(spec, "inputs", index - 1));
    }
    StageGraph::Node node{.name = spec.name, .type = spec.type, .params = spec.params};
    if (const Setting& when = spec.params["when"]; spec.type && when.is<std::string>()) {
      node.when = resolve(spec, "when", when.text());
      if (!node.when) return std::nullopt;
    }
    for (const auto& input : inputs) {
      if (!input) return std::nullopt;
      node.inputs.push_back(*input);
    }
    if (!spec.type || !inputs_fit(spec, node) || !make_stage(spec, node)) return std::nullopt;
    for (const int input : node.inputs) {
      if (input != StageGraph::kSource) graph_.nodes[input].is_read = true;
    }
    graph_.nodes.push_back(std::move(node));
    return static_cast<int>(graph_.nodes.size() - 1);
  }

  bool inputs_fit(const StageSpec& spec, const StageGraph::Node& node) {
    const StageType& type = *spec.type;
    if (const std::size_t most = std::min(type.max_inputs, kMaxStageInputs);
        node.inputs.size() > most) {
      refuse(spec, "inputs",
             concat(type.name, " takes at most ", most, most == 1 ? " input" : " inputs"));
      return false;
    }
    return std::ranges::all_of(node.inputs, [&](int input) {
      const Kind given = graph_.shape_of(input).kind;
      if (std::ranges::count(type.takes, given) > 0) return has_parts(spec, input);
      const bool lacks_picture =
          given == Kind::video && std::ranges::count(type.takes, Kind::picture) > 0;
      refuse(spec, "inputs",
             concat(type.name, " takes ", join_kinds(type.takes), ", but ", title_of(graph_, input),
                    " gives ", name_of(given),
                    lacks_picture ? "; put a preprocess stage before it" : ""));
      return false;
    });
  }

  bool has_parts(const StageSpec& spec, int input) {
    const std::string_view lacking = graph_.shape_of(input).parts.first_lacking(spec.type->reads);
    if (lacking.empty()) return true;
    refuse(spec, "inputs",
           lacking == "track"
               ? concat(spec.type->name, " takes tracked objects; put a track stage before it")
               : concat(spec.type->name, " takes objects with ", lacking, ", which those of ",
                        title_of(graph_, input), " lack"));
    return false;
  }

  bool make_stage(const StageSpec& spec, StageGraph::Node& node) {
    try {
      node.stage = graph_.make_stage(node, node.params);
      node.output = node.stage->output();
      node.on_device = dynamic_cast<const DeviceStage*>(node.stage.get());
      node.on_host = dynamic_cast<const HostStage*>(node.stage.get());
      if (node.on_device) {
        node.needs = node.on_device->needs();
        place_in_segment(graph_, node);
      }
    } catch (const SettingError& error) {
      refuse(spec, error.key, error.what());
      return false;
    } catch (const std::exception& error) {
      refuse(spec, "", error.what());
      return false;
    }
    follow_objects(node);
    return settle_input(node);
  }

  /// Objects that are given again keep what they had.
  void follow_objects(StageGraph::Node& node) const {
    if (node.output.kind != Kind::objects) return;
    node.output.parts = node.output.parts | node.type->adds;
    if (!node.type->adds.any()) return;
    if (!graph_.is_per_object(node)) node.repeats = node.inputs.front();
    const Shape& before = graph_.shape_of(node.repeats);
    node.output.parts = node.output.parts | before.parts;
    node.output.labels = before.labels;
  }

  /// A picture whose dtype or layout is open gets those that its first reader has passed on.
  bool settle_input(StageGraph::Node& node) {
    const int input = node.inputs.front();
    if (input == StageGraph::kSource) return true;
    StageGraph::Node& maker = graph_.nodes[input];
    if (node.output.wants_linear) dynamic_cast<DeviceStage&>(*maker.stage).prefer_linear();
    if (!maker.output.is_dtype_open && !maker.output.is_layout_open) return true;
    Shape& shape = maker.output;
    if (node.output.kind == Kind::tensors) {
      if (shape.is_dtype_open) shape.dtype = node.output.dtype;
      if (shape.is_layout_open) shape.layout = node.output.layout;
    }
    shape.is_dtype_open = shape.is_layout_open = false;
    // The reader may have made its own shape from this one.
    node.output.is_dtype_open = node.output.is_layout_open = false;
    try {
      dynamic_cast<DeviceStage&>(*maker.stage).settle_output(shape.dtype, shape.layout);
    } catch (const SettingError& error) {
      refuse(*std::ranges::find(specs_, maker.name, &StageSpec::name), error.key, error.what());
      return false;
    }
    maker.needs = maker.on_device->needs();
    return true;
  }

  std::nullopt_t refuse(const StageSpec& spec, const std::string& key, std::string message) {
    const Setting& value = spec.params[key.substr(0, key.find_first_of(".["))];
    const std::uint32_t line = key == "inputs" ? spec.inputs_line : value.line;
    problems_.push_back({line > 0 ? line : spec.params.line,
                         key.empty() ? spec.key : spec.key + "." + key, std::move(message)});
    refused_ = true;
    return std::nullopt;
  }

  const std::vector<StageSpec>& specs_;
  std::vector<Problem>& problems_;
  std::vector<Mark> marks_;
  std::vector<std::optional<int>> nodes_;  ///< By spec.
  std::vector<std::size_t> path_;
  StageGraph graph_;
  bool refused_ = false;
};

}  // namespace

std::optional<StageGraph> StageGraph::build(const Shape& source,
                                            const std::vector<StageSpec>& specs,
                                            std::vector<Problem>& problems) {
  return Builder(source, specs, problems).build();
}

void StageGraph::renew_needs() {
  for (Node& each : nodes) {
    if (each.on_device) each.needs = each.on_device->needs();
  }
}

void StageGraph::put_uncaptured_last() {
  std::vector<bool> is_late;
  for (const Node& each : nodes) {
    const auto reads_late = [&](int input) { return input >= 0 && is_late[input]; };
    is_late.push_back(!each.needs.capturable || std::ranges::any_of(each.inputs, reads_late));
  }
  for (Segment& segment : segments) {
    std::ranges::stable_partition(segment.stages, [&](int stage) { return !is_late[stage]; });
  }
}

std::unique_ptr<Stage> StageGraph::make_stage(const Node& node, const Setting& params) const {
  if (params["at_least_every_s"].is_set() && !params["when"].is_set()) {
    throw SettingError("at_least_every_s", "needs \"when\" on the same stage");
  }
  std::vector<Shape> shapes;
  shapes.reserve(node.inputs.size());
  for (const int input : node.inputs) shapes.push_back(shape_of(input));
  return node.type->make(params, shapes);
}

}  // namespace penstock
