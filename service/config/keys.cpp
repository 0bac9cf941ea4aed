#include "service/config/keys.hpp"

#include <cstdint>

#include "service/config/config.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

auto of_text(std::string (*test)(const std::string&)) {
  return [test](const Setting& value) { return test(value.text()); };
}

std::string check_labels(const Setting& labels) {
  if (labels.table().size() > kMaxLabels) return concat("must have at most ", kMaxLabels, " keys");
  std::vector<std::string> complaints;
  for (const auto& [name, value] : labels.table()) {
    if (name == "pipeline" || name == "source" || name == "type" || name == "decoder" ||
        name == "decoding") {
      complaints.push_back(in_quotes(name) + " is a label that penstock_source_info has already");
    } else if (!is_identifier(name) || name.starts_with("__")) {
      complaints.push_back(in_quotes(name) +
                           " is no Prometheus label name: use a to z, A to Z, 0 to 9 and _, and "
                           "start with neither a digit nor __");
    }
  }
  return join(complaints, "; ");
}

}  // namespace

std::optional<Address> parse_address(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (host.find_first_of(":/ ") != std::string_view::npos) {
    return std::nullopt;
  }
  const auto port = parse_number<std::uint16_t>(text.substr(colon + 1));
  if (host.empty() || !port) return std::nullopt;
  return Address{std::string(host), *port};
}

std::optional<int> parse_gpu_index(std::string_view device) {
  constexpr std::string_view kPrefix = "cuda:";
  if (device == "cuda") return 0;
  if (!device.starts_with(kPrefix)) return std::nullopt;
  return parse_number<std::uint16_t>(device.substr(kPrefix.size()));
}

std::string check_listen(const std::string& text) {
  if (text.empty() || parse_address(text)) return "";
  return R"(must be HOST:PORT, such as "127.0.0.1:9464", or "" for none)";
}

std::string check_device(const std::string& text) {
  if (text == "auto" || text == "cpu" || parse_gpu_index(text)) return "";
  return "must be auto, cpu, cuda or cuda:N";
}

std::string check_name(const std::string& name) {
  if (name.empty() || name.size() > kMaxNameBytes) {
    return concat("a name must have from 1 to ", kMaxNameBytes, " bytes, not ", name.size());
  }
  return name.find('\0') == std::string::npos ? "" : "a name must not hold a NUL character";
}

// HTTP drops the spaces around a header's value.
std::string check_token(const std::string& token) {
  if (token.empty() || printable(token) != token) return "must hold one line of text";
  return token.ends_with(' ') ? "must not end in a space" : "";
}

const std::vector<Param>& service_keys() {
  static const std::vector<Param> keys{
      Param::text("listen", "`HOST:PORT` for HTTP, or `\"\"` for none. Port 0 picks a free one.")
          .preset("127.0.0.1:9464")
          .check(of_text(check_listen)),
      Param::text("device", "`cpu`, `cuda`, `cuda:N`, or `auto` for a GPU if there is one.")
          .preset("auto")
          .check(of_text(check_device)),
      Param::text(
          "token",
          "The bearer token that every HTTP route but the probes and the page's files then needs.")
          .secret()
          .check(of_text(check_token)),
      Param::path("token_file", "A file that holds the token."),
      Param::path("state_dir",
                  "The folder for spools, saved sources, files' progress, models' plans and the "
                  "read token, made when "
                  "first needed. For `yard.toml` it is by default `yard.state`, beside it."),
      Param::list("plugin_dirs", "Folders whose `.so` files are loaded as plugins, at start-up.",
                  Param::path("", ""))
          .or_single(),
      Param::integer("shards",
                     "Processes that share the sources out, each with its own `--shard-index`.")
          .range(1, kMaxShards)
          .preset(1),
      Param::integer("pinned_memory_mb", "The budget of pinned memory, in MiB.")
          .range(16, 1 << 22)
          .preset(static_cast<std::int64_t>(RuntimeOptions{}.pinned_budget_bytes >> 20)),
      Param::integer("device_memory_mb",
                     "The budget of each GPU's memory, in MiB. By default four fifths of it.")
          .range(16, 1 << 22),
      Param::integer("decoder_sessions", "The most NVDEC sessions on each GPU. By default 224.")
          .range(0, 4096),
      Param::integer("decoder_cores",
                     "The most cores for software decoding. By default five eighths of those that "
                     "the process may use, rounded up.")
          .range(0, 1024),
      Param::choice("log_level", "The least that is logged.", {"debug", "info", "warn", "error"})
          .preset("info"),
      Param::choice("log_format", "Of the lines on standard error.", {"text", "json"})
          .preset("text"),
  };
  return keys;
}

const std::vector<Param>& pipeline_keys() {
  static const std::vector<Param> keys{
      Param::list("stages", "With none, the pipeline only watches its sources' health.",
                  Param::any("", ""))
          .range(0, kMaxStages),
      Param::choice("priority", "Who goes first among the pipelines on one device.",
                    {"low", "normal", "high"})
          .preset("normal"),
      Param::text("device", "As the service's `device`, which is the default.")
          .check(of_text(check_device)),
      Param::integer("lanes", "Jobs in flight at once. By default, what suits the device.")
          .range(1, kMaxLanes),
      Param::integer("max_batch", "The most items in a job. By default, what suits the sources.")
          .range(1, kMaxBatch),
      Param::integer("block", "For sources of samples: samples per channel in an item.")
          .range(1, kMaxBlock)
          .preset(4096),
  };
  return keys;
}

const std::vector<Param>& source_keys() {
  static const std::vector<Param> keys{
      Param::text("type", "One of the source types.").required(),
      Param::text("pipeline", "May be left out when there is one pipeline."),
      Param::text("template", "The template whose keys this source starts from."),
      Param::boolean("enabled", "A disabled source is checked, and not run.").preset(true),
      Param::map("labels", "Copied to its records and to `penstock_source_info`.",
                 Param::text("", ""))
          .check(check_labels),
      Param::list(
          "cameras",
          "The video sources that `clips` records for this source's events. By default, itself. "
          "A sensor's own samples are saved either way.",
          Param::text("", ""))
          .or_single()
          .range(1, 64),
      Param::integer("ring_slots", "Items that may wait. By default 4 frames, or 64 blocks.")
          .range(1, kMaxRingSlots),
      Param::choice(
          "overflow",
          "What a full ring does. By default files block and live input drops the oldest.",
          {"block", "drop_oldest", "drop_newest"}),
      Param::integer("max_open",
                     "For a `uri` that is a glob: files read at once. By default 8, or on a GPU up "
                     "to 64, as its memory budgets allow.")
          .range(1, 1024),
      Param::boolean("resume",
                     "For files: goes on where an earlier run with this `state_dir` stopped.")
          .preset(false),
      Param::boolean("watch",
                     "For a glob: keeps listing, and takes each new file once it has stopped "
                     "growing.")
          .preset(false),
      Param::real("settle_s",
                  "For files: how long one must have stayed as it is before it is read. By default "
                  "0.5, or 2 with `watch`. With 0, a file is read as it is found.")
          .range(0, 86'400),
      Param::list("trusted_hosts",
                  "In a template: the hosts, such as `10.0.5.*`, to which a source that is added "
                  "over HTTP may send the template's password.",
                  Param::text("", ""))
          .or_single(),
      Param::map("stages", "By stage name, this source's own values for that stage.",
                 Param::any("", "")),
  };
  return keys;
}

const std::vector<Param>& stage_keys() {
  static const std::vector<Param> keys{
      Param::text("type", "One of the stage types.").required(),
      Param::text("name", "By default, the type.").check(of_text(check_name)),
      Param::list("inputs", "Stage names, or `source`. By default the stage above, or `source`.",
                  Param::text("", ""))
          .or_single()
          .range(1, kMaxStageInputs),
  };
  return keys;
}

const std::vector<Param>& sink_keys() {
  static const std::vector<Param> keys{
      Param::text("type", "One of the sink types.").required(),
      Param::list("inputs",
                  "`PIPELINE.STAGE` or `health`; globs are allowed. By default every stage that "
                  "no other reads, and `health`; but `clips` takes only those stages' events and "
                  "records with objects, `video` reads the stages that give objects, and `history` "
                  "also reads every host stage.",
                  Param::text("", ""))
          .or_single()
          .range(1, kMaxKeys),
      Param::map("where", "Only records whose fields have these values.", Param::any("", "")),
      Param::boolean("skip_empty", "Leave out records whose `objects` is empty.").preset(false),
  };
  return keys;
}

}  // namespace penstock
