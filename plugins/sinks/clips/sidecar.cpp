#include "plugins/sinks/clips/sidecar.hpp"

#include <nlohmann/json.hpp>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sinks/clips/clip_store.hpp"

namespace penstock {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kClosing = "]}\n";

std::string text_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

Sidecar::Sidecar(const Dataset& dataset, const KeptBlock& first)
    : file_(ClipStore::sidecar_of(dataset.path)) {
  const SourceInfo& source = first.source->info();
  // The mark comes first, since the store reads only the start of a file.
  Json global{
      {"core:description", dataset.mark},
      {"core:version", "1.2.0"},
      {"core:datatype",
       concat(first.is_complex() ? 'c' : 'r', dataset.has_doubles ? "f64_le" : "f32_le")},
      {"core:sample_rate", first.format.rate_hz},
      {"core:num_channels", first.format.channels},
      {"core:recorder", "penstock"},
      {"core:extensions",
       Json::array({Json{{"name", "penstock"}, {"version", "1.0.0"}, {"optional", true}}})},
      {"penstock:source", source.name},
      {"penstock:channel_names", source.channel_names},
  };
  Json capture{{"core:sample_start", 0},
               {"core:global_index", first.position},
               {"core:datetime", utc_text(first.time_ns, "%Y-%m-%dT%H:%M:%S", 9)}};
  if (first.format.center_hz) capture["core:frequency"] = *first.format.center_hz;
  if (dataset.header_bytes > 0) {
    global["core:dataset"] = dataset.path.filename().string();
    capture["core:header_bytes"] = dataset.header_bytes;
  }
  append(concat(R"({"global":)", text_of(global), R"(,"captures":[)", text_of(capture),
                R"(],"annotations":[)"));
}

void Sidecar::add_gap(std::uint64_t at, std::uint64_t missing) {
  const Json gap{{"core:sample_start", at}, {"core:sample_count", missing}, {"core:label", "gap"}};
  append(concat(std::exchange(has_gaps_, true) ? "," : "", text_of(gap)));
}

std::uint64_t Sidecar::bytes() const {
  return end_ + kClosing.size();
}

void Sidecar::append(const std::string& text) {
  const std::string closed = concat(text, kClosing);
  file_.write(end_, std::as_bytes(std::span(closed)));
  end_ += text.size();
}

}  // namespace penstock
