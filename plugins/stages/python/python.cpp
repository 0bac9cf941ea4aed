#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "pipeline/api/log.hpp"
#include "pipeline/api/record_json.hpp"
#include "pipeline/api/registry.hpp"
#include "pipeline/api/setting_json.hpp"
#include "plugins/drawing/picture.hpp"
#include "plugins/sample_encoding.hpp"
#include "plugins/sample_values.hpp"
#include "plugins/sources/records/json_data.hpp"
#include "plugins/stages/python/program.hpp"

namespace penstock {
namespace {

using Json = nlohmann::ordered_json;

Script script_of(const Setting& params) {
  const std::string& file = params["file"].text();
  std::ifstream input(file, std::ios::binary);
  std::ostringstream text;
  if (!input || !(text << input.rdbuf())) {
    throw SettingError("file", file + " cannot be read, or is empty");
  }
  return {.file = file,
          .text = text.str(),
          .python = python_in(text_or_empty(params["venv"])),
          .wants_frames = params["frames"].boolean(),
          .timeout_s = params["timeout_s"].real()};
}

/// It also logs the traceback, which only the first complaint from each place has.
std::string cause_in(Value complaint) {
  if (const Value traceback = complaint["traceback"]) {
    log(LogLevel::error, "Traceback, which is shown once:");
    std::istringstream lines{std::string(traceback.text())};
    for (std::string line; std::getline(lines, line);) log(LogLevel::error, line);
  }
  return std::string(complaint["error"].text());
}

/// No reference to it outlasts its scope.
class ScopedFrame final : public Frame {
  void recycle() noexcept override {}
};

class Python final : public HostStage {
 public:
  Python(Script script, std::shared_ptr<Checks> checks, bool reads_source)
      : wants_media_(script.wants_frames),
        reads_source_(reads_source),
        checks_(std::move(checks)),
        program_(std::make_shared<Program>(std::move(script))) {}

  Shape output() const override { return {.kind = Kind::values}; }

  bool wants_media() const override { return wants_media_; }
  bool looks_ahead() const override { return !wants_media(); }

  std::unique_ptr<SourceLocal> attach(const Setting& params,
                                      const SourceInfo& source) const override {
    static std::atomic<std::uint64_t> instances = 0;
    auto local = std::make_unique<Local>();
    {
      const std::lock_guard lock(program_mutex_);
      local->program = program_;
    }
    local->program->warm_up(*checks_);
    local->source = &source;
    local->instance = ++instances;
    const Json given = params["params"].is_set() ? as_json<Json>(params["params"]) : Json::object();
    local->params = given.dump(-1, ' ', false, Json::error_handler_t::replace);
    return local;
  }

  /// The instance stays where it is, in the earlier stage's interpreter, which later sources get
  /// too. This stage's own ends with `old`, so that no item waits for that.
  bool take_over(SourceLocal& old, SourceLocal& fresh) const override {
    auto& before = static_cast<Local&>(old);
    auto& now = static_cast<Local&>(fresh);
    if (before.params != now.params || before.program->script() != now.program->script())
      return false;
    std::swap(now.program, before.program);
    now.instance = before.instance;
    now.latest_ns = before.latest_ns;
    const std::lock_guard lock(program_mutex_);
    program_ = now.program;
    return true;
  }

  /// One request for them all costs the two wake-ups once.
  void look_ahead(std::span<const Input> inputs) const override {
    auto& local = static_cast<Local&>(*inputs.front().local);
    local.answers.clear();
    ask(local, inputs, "", {});
  }

  void process(const Input& input, Emitter& emit) const override {
    if (!has_work(input)) return;
    auto& local = static_cast<Local&>(*input.local);
    if (wants_media()) ask_with_media(local, input);
    const std::string text = std::move(local.answers.at(0));
    local.answers.pop_front();
    if (const std::string complaint = read_json(text, local.answer); !complaint.empty()) {
      throw std::runtime_error("what process returned " + complaint);
    }
    const Value answer = *local.answer.begin();
    if (answer.type() == ValueType::table) throw std::runtime_error(cause_in(answer));
    for (const Value given : answer) {
      if (given.type() == ValueType::table) {
        emit.note_error(cause_in(given));
        continue;
      }
      // Each is the index of the input's record that it came from, and its data.
      const auto index = static_cast<std::size_t>(given.at(0).integer());
      const Value from = index < input.records.size() ? input.records[index] : Value();
      local.latest_ns = std::max(local.latest_ns, pts_of(from, input.item));
      DataWriter& data = emit.record_at(local.latest_ns);
      for (const Value member : given.at(1)) data.add(member.key(), member);
    }
  }

  void finish(SourceLocal* source_local, Emitter& /*emit*/) const override {
    const auto& local = static_cast<const Local&>(*source_local);
    local.program->forget(local.instance);
  }

 private:
  struct Local : SourceLocal {
    std::shared_ptr<Program> program;
    const SourceInfo* source = nullptr;  ///< It outlives its stages' locals.
    std::uint64_t instance = 0;
    std::string params;
    std::deque<std::string> answers;  ///< For the items that `process` is about to get.
    std::int64_t latest_ns = 0;       ///< Of its records, whose `pts` must not go back.
    std::string request;
    DataWriter answer;
  };

  bool has_work(const Input& input) const { return reads_source_ || !input.records.empty(); }

  /// `shape` is members of the request that describe `media`.
  void ask(Local& local, std::span<const Input> inputs, std::string_view shape,
           std::span<const std::byte> media) const {
    std::string& request = local.request;
    request = concat(R"({"source":)", local.instance, R"(,"params":)", local.params, shape,
                     R"(,"items":[)");
    std::size_t count = 0;
    for (const Input& input : inputs) {
      if (!has_work(input)) continue;
      request += count++ > 0 ? ",[" : "[";
      const std::array<Value, 1> empty;
      for (const Value data :
           input.records.empty() ? std::span<const Value>(empty) : input.records) {
        const std::int64_t pts_ns = pts_of(data, input.item);
        append_json(request, {.source = local.source,
                              .seq = input.item.seq,
                              .pts_ns = pts_ns,
                              .time_ns = input.item.time_ns + (pts_ns - input.item.pts_ns),
                              .data = data});
        request += ',';
      }
      request.back() = ']';
    }
    request += "]}";
    if (count > 0) local.program->ask(request, media, count, local.answers);
  }

  void ask_with_media(Local& local, const Input& input) const {
    const std::span one(&input, 1);
    if (input.item.slot && input.frame_format) {
      ScopedFrame frame;
      frame.item = input.item;
      frame.format = *input.frame_format;
      const cv::Mat picture = upright_picture(frame, upright_size(frame.format));
      ask(local, one, concat(R"(,"frame":[)", picture.rows, ',', picture.cols, ",3]"),
          std::as_bytes(std::span(picture.data, picture.total() * 3)));
    } else if (input.item.slot && input.block_format) {
      const BlockFormat& format = *input.block_format;
      const std::vector<double> values =
          sample_values(input.item.data, input.item.length, format, local.source->scale);
      ask(local, one,
          concat(R"(,"samples":[)", input.item.length, ',', format.channels, R"(],"type":)",
                 is_complex(encoding_of(format.samples)) ? R"("c16")" : R"("f8")"),
          std::as_bytes(std::span(values)));
    } else {
      ask(local, one, "", {});
    }
  }

  bool wants_media_;
  bool reads_source_;
  std::shared_ptr<Checks> checks_;
  mutable std::mutex program_mutex_;  ///< Sources attach while others are handed over.
  mutable std::shared_ptr<Program> program_;
};

std::vector<Finding> diagnose_python() {
  const std::string python = python_in("");
  const bool present = access(python.c_str(), X_OK) == 0;
  return {{"Python", present,
           present ? python : "install python3 for the python stage, or set its venv"}};
}

std::vector<Param> python_params() {
  return {
      Param::path("file", "A Python file with a class `Stage`. An edit of it is taken up at once.")
          .as(ParamRole::program)
          .required(),
      Param::map("params", "What `Stage` is made with, once for each source.", Param::any("", ""))
          .per_source(),
      Param::boolean("frames", "Gives each item the source's `frame` or `samples`. It needs NumPy.")
          .preset(false),
      Param::path(
          "venv",
          "The virtual environment whose Python and packages it uses. By default the one in "
          "`VIRTUAL_ENV`, or else `/usr/bin/python3`."),
      Param::real("timeout_s", "If one item takes longer, it fails, and Python starts again.")
          .range(0.1, 86400)
          .preset(30.0),
  };
}

}  // namespace

void add_python(Registry& registry) {
  const auto make = [checks = std::make_shared<Checks>()](const Setting& params,
                                                          std::span<const Shape> inputs) {
    Script script = script_of(params);
    try {
      checks->run(script);
    } catch (const std::exception& error) {
      throw SettingError("file", concat(script.file, " cannot be used: ", error.what()));
    }
    const auto lacks_records = [](const Shape& input) { return !gives_records(input.kind); };
    return std::make_unique<Python>(std::move(script), checks,
                                    std::ranges::any_of(inputs, lacks_records));
  };
  registry.add(StageType{.name = "python",
                         .help = "Runs your own Python on each record, in a process of its own.",
                         .params = python_params(),
                         .takes = {Kind::values, Kind::objects, Kind::video, Kind::samples},
                         .max_inputs = kMaxStageInputs,
                         .gives = Kind::values,
                         .data = "whatever `process` returns",
                         .make = make,
                         .diagnose = diagnose_python});
}

}  // namespace penstock
