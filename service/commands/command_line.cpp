#include "service/commands/command_line.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <iostream>

#include "service/commands/commands.hpp"
#include "service/config/keys.hpp"
#include "service/monitor/logging.hpp"
#include "service/plugins/loader.hpp"
#include "service/run/file_watch.hpp"
#include "service/run/service.hpp"
#include "service/run/signals.hpp"
#include "service/text.hpp"
#include "service/version.hpp"

namespace penstock {
namespace {

constexpr int kFailure = 1;
constexpr int kBadInput = 2;

struct Arguments {
  std::string command;
  RunOptions run;  ///< Its `config_path` serves the other commands too.
  std::string type;
  bool markdown = false;
  std::vector<std::string> plugin_dirs;
};

/// An unset variable in a script would make every shard the first.
std::string check_given(const std::string& text) {
  return text.empty() ? "must not be empty" : "";
}

/// Returns the exit status if there is nothing more to do.
std::optional<int> parse(int argc, const char* const* argv, Arguments& arguments) {
  CLI::App app("Feeds many cameras and sensors through one GPU and turns them into records.",
               "penstock");
  app.set_version_flag("--version", concat("penstock ", version()));
  app.require_subcommand(0, 1);
  std::string listen;
  CLI::App* run = app.add_subcommand("run", "Run the service");
  CLI::App* link = app.add_subcommand("link", "Print the link that opens the status page");
  for (CLI::App* command :
       {run, link, app.add_subcommand("validate", "Report every problem in a configuration"),
        app.add_subcommand("graph", "Print the stage graph, as Mermaid")}) {
    command->add_option("CONFIG", arguments.run.config_path, "The TOML file")->required();
  }
  run->add_option("--device", arguments.run.device, "auto, cpu, cuda or cuda:N, for all pipelines")
      ->check(check_device);
  run->add_option("--listen", listen, "HOST:PORT for HTTP, or \"\" for none")->check(check_listen);
  link->add_option("--listen", listen, "HOST:PORT, if the service is not where the file says")
      ->check(check_listen);
  run->add_option("--shard-index", arguments.run.shard_index, "Which of the shards this is, from 0")
      ->type_name("N")
      ->check(check_given);
  run->add_option("--trace", arguments.run.trace_path, "Write a timeline for Perfetto")
      ->type_name("FILE");
  CLI::App* types = app.add_subcommand("types", "List source, stage and sink types");
  CLI::Option* name = types->add_option("NAME", arguments.type, "Only this type");
  types->add_flag("--markdown", arguments.markdown, "Print the reference page")->excludes(name);
  CLI::App* doctor = app.add_subcommand(
      "doctor", "Show the GPUs, decoders and plugins found, and how to get what is missing");
  for (CLI::App* command : {types, doctor}) {
    command->add_option("--plugin-dir", arguments.plugin_dirs, "Load the plugins in this folder")
        ->type_name("DIR")
        ->allow_extra_args(false);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return kBadInput;
  }
  arguments.command = app.get_subcommands().front()->get_name();
  if (run->count("--listen") + link->count("--listen") > 0) arguments.run.listen = listen;
  return std::nullopt;
}

/// `types` and `doctor`.
int describe_types(const Arguments& arguments, const Registry& builtin) {
  PluginLoader plugins(builtin);
  try {
    for (const std::string& folder : arguments.plugin_dirs) plugins.load_folder(folder);
  } catch (const std::exception& error) {
    log(LogLevel::error, error.what());
    return kBadInput;
  }
  const Registry& registry = plugins.types();
  if (arguments.command == "doctor") {
    print_doctor(std::cout, registry, plugins.loaded());
  } else if (arguments.markdown) {
    print_reference(std::cout, registry);
  } else if (!print_types(std::cout, registry, arguments.type)) {
    return kBadInput;
  }
  return 0;
}

void print_problems(const std::string& path, const std::vector<Problem>& problems) {
  for (const Problem& problem : problems) std::cerr << printable(describe(path, problem)) + "\n";
}

/// `link`.
int show_link(const RunOptions& options, const Registry& registry) {
  std::vector<Problem> problems;
  auto service = check_service(ConfigFile(options.config_path), registry, problems);
  print_problems(options.config_path, problems);
  if (!service) return kBadInput;
  if (options.listen) service->listen = *options.listen;
  print_link(std::cout, *service);
  return 0;
}

/// `run`, `link`, `graph` and `validate`.
int use_config(const Arguments& arguments, const Registry& builtin) {
  if (arguments.command == "link") return show_link(arguments.run, builtin);
  // Checking loads the models, which may log, and takes long enough for a signal to come.
  if (arguments.command == "run") {
    catch_signals();
    queue_standard_error();
    wait_for_writer(arguments.run.config_path);
  }
  const std::string& path = arguments.run.config_path;
  const ConfigFile file(path);
  PluginLoader plugins(builtin);
  std::vector<Problem> problems = plugins.load_for(file);
  const Registry& registry = plugins.types();
  const auto config = problems.empty() ? check_config(file, registry, problems) : std::nullopt;
  print_problems(path, problems);
  if (!config) return kBadInput;
  if (arguments.command == "run") return run_service(*config, registry, arguments.run);
  if (arguments.command == "graph") {
    print_graph(std::cout, *config, registry);
  } else {
    std::cout << printable(path) << " is valid: " << counted(config->sources.size(), "source")
              << ", " << counted(config->pipelines.size(), "pipeline") << ", "
              << counted(config->sinks.size(), "sink") << '\n';
  }
  return 0;
}

}  // namespace

int run_command_line(int argc, const char* const* argv, const Registry& registry) {
  try {
    Arguments arguments;
    if (const auto status = parse(argc, argv, arguments)) return *status;
    const bool has_config = arguments.command != "types" && arguments.command != "doctor";
    const int status = (has_config ? use_config : describe_types)(arguments, registry);
    if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
    return status;
  } catch (const std::exception& error) {
    log(LogLevel::error, error.what());
    return kFailure;
  }
}

}  // namespace penstock
