// The configuration file, its variables, and the sources that come over HTTP.

#include <algorithm>
#include <cstdlib>
#include <regex>

#include "service/config/added_source.hpp"
#include "service/config/variables.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/support/scratch_folder.hpp"

namespace penstock::fuzz {
namespace {

/// It looks like more variables, and no mutation is likely to spell it.
constexpr const char* kSecret = "${FUZZ_SECRET}$$-7f3a9c1e5b";

constexpr const char* kSite = R"(
service = { token = "${FUZZ_SECRET}", shards = 2 }
[templates.camera]
type = "video"
pipeline = "yard"
username = "viewer"
password = "${FUZZ_SECRET}"
trusted_hosts = ["*.site.example"]
[sources.gate]
template = "camera"
uri = "rtsp://gate.site.example/1"
labels = { site = "north" }
stages.count.lines = [{ name = "entry", from = [0.0, 0.5], to = [1, 0.5] }]
[pipelines.yard]
stages = [{ type = "preprocess", width = 64, height = 36, color = "gray" },
          { type = "motion" }, { type = "track" }, { type = "count" }]
[pipelines.sound]
block = 256
stages = [{ type = "filter", low_hz = 20, decimate = 2 }, { type = "spectrum", overlap = 0.5 },
          { type = "trigger", rules = [{ name = "loud", field = "channels.*.peaks.0.hz", above = 3 }] }]
[sources.pump]
type = "samples"
pipeline = "sound"
uri = "udp://127.0.0.1:5000"
format = "i16le"
rate_hz = 8000
counter = { offset = 2, format = "u16be" }
[sinks.out]
type = "jsonl"
path = "{source}.jsonl"
inputs = ["yard.*", "health"]
where = { "data.event" = "cross" }
)";

struct World {
  World() {
    setenv("FUZZ_SECRET", kSecret, 1);  // NOLINT(concurrency-mt-unsafe): there is one thread.
    add_builtin_types(registry);
    std::vector<Problem> problems;
    site = load_config(folder.write("site.toml", kSite), registry, problems).value();
    for (const PipelineConfig& pipeline : site.pipelines) {
      graphs.emplace(pipeline.name, build_graph(pipeline, registry));
    }
  }

  ScratchFolder folder;
  Registry registry;
  Config site;
  std::map<std::string, StageGraph> graphs;
};

World& world() {
  static World made;
  return made;
}

void require_reasons(bool is_accepted, const std::vector<Problem>& problems) {
  require(is_accepted == problems.empty(), "there are problems if and only if it is refused");
  for (const Problem& problem : problems) require(!problem.message.empty(), "a problem is named");
}

bool check_configuration(std::string_view input) {
  std::vector<Problem> problems;
  const auto config =
      load_config(world().folder.write("fuzzed.toml", input), world().registry, problems);
  require_reasons(config.has_value(), problems);
  for (const Problem& problem : problems) {
    require(problem.line <= std::ranges::count(input, '\n') + 1U, "a problem's line is there");
  }
  if (!config) return false;
  for (const PipelineConfig& pipeline : config->pipelines) build_graph(pipeline, world().registry);
  return true;
}

bool check_variables(std::string_view input) {
  world();
  std::vector<std::string> complaints;
  const auto replace = [&](const std::string& text) { return replace_variables(text, complaints); };
  std::string escaped;
  for (const char letter : input) escaped.append(letter == '$' ? 2 : 1, letter);
  require(replace(escaped) == input, "any text can be written");
  require(replace(escaped + "${FUZZ_SECRET}" + escaped) == concat(input, kSecret, input),
          "what a variable holds is not searched again");
  require(complaints.empty(), "escaped text is no problem");

  const std::string replaced = replace(std::string(input));
  for (const std::string& complaint : complaints) {
    require(complaint.find(kSecret) == std::string::npos, "no message has a variable's value");
  }
  require(input.find('$') != std::string_view::npos || replaced == input, "plain text stays");
  return complaints.empty();
}

bool check_added_source(std::string_view input) {
  std::vector<Problem> problems;
  const auto graph_of = [](const std::string& name) -> const StageGraph& {
    return world().graphs.at(name);
  };
  const auto source = read_added_source("added", std::string(input), world().site, world().registry,
                                        graph_of, problems);
  require_reasons(source.has_value(), problems);
  for (const Problem& problem : problems) {
    require(problem.message.find(kSecret) == std::string::npos, "no reply has a secret");
  }
  if (!source) return false;

  const Setting& params = source->params;
  const auto uri_starts = [&](const char* pattern) {
    return std::regex_search(params["uri"].text().substr(0, 400),
                             std::regex(pattern, std::regex::icase));
  };
  require(uri_starts("^(rtsps?|https?|rtmps?|srt|rtp|udp)://"), "it reads the network only");
  require(!params["launch"].is_set() && !params["password_file"].is_set(), "it opens nothing here");
  require(params["password"] != Setting(kSecret) ||
              uri_starts(R"(^\w+://[\w-]*\.site\.example(:\d+)?(/|$))"),
          "a template's password goes to its trusted hosts only");
  return true;
}

}  // namespace

Target configuration() {
  return {"configuration", check_configuration, {kSite}};
}

Target variables() {
  return {"variables", check_variables, {"a${FUZZ_SECRET}b$$c", "$${FUZZ_SECRET} $5 {}"}};
}

Target added_source() {
  return {"added_source",
          check_added_source,
          {R"({"template":"camera","uri":"rtsp://dock.site.example:554/a?b@c#d","max_fps":5})",
           R"({"type":"video","pipeline":"yard","uri":"http://u:p@[::1]/","labels":{"a":"b"},)"
           R"("stages":{"motion":{"threshold":9,"masks":[[[0,0],[1,0],[0.5,1]]]}}})",
           R"({"type":"samples","pipeline":"sound","uri":"udp://239.0.0.1:5000","format":"cu8",)"
           R"("rate_hz":2.4e6,"channels":2,"scale":[1,2],"counter":{"counts":"samples"}})"}};
}

}  // namespace penstock::fuzz
