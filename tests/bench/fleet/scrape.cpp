#include "tests/bench/fleet/scrape.hpp"

#include <cstdlib>
#include <iomanip>
#include <sstream>

namespace penstock::bench {

Scrape::Scrape(const std::string& text) {
  constexpr std::string_view kPrefix = "penstock_";
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(kPrefix)) continue;
    const std::size_t name_end = line.find_first_of("{ ");
    Series& series = series_.emplace_back();
    series.name = line.substr(kPrefix.size(), name_end - kPrefix.size());
    series.value = std::strtod(line.substr(line.rfind(' ') + 1).c_str(), nullptr);
    std::istringstream labels(line.substr(name_end));
    // Each label follows a brace or a comma.
    for (std::string key; labels.ignore() && std::getline(labels, key, '=') && !labels.eof();)
      labels >> std::quoted(series.labels[key]);
  }
}

Figures Scrape::sums(const std::string& name, const std::string& label) const {
  Figures by_value;
  for (const Series& series : series_) {
    if (series.name != name) continue;
    const auto found = series.labels.find(label);
    by_value[found == series.labels.end() ? "" : found->second] += series.value;
  }
  return by_value;
}

std::map<std::string, std::string> Scrape::decoding() const {
  std::map<std::string, std::string> by_source;
  for (const Series& series : series_) {
    if (series.name == "source_info" && series.labels.contains("decoding"))
      by_source[series.labels.at("source")] = series.labels.at("decoding");
  }
  return by_source;
}

std::vector<std::string> Scrape::unbalanced_sources() const {
  Figures left = sums("items_received_total", "source");
  if (left.empty()) throw std::runtime_error("the metrics count no source's items");
  for (const char* name : {"items_processed_total", "items_dropped_total", "items_in_flight"}) {
    for (const auto& [source, count] : sums(name, "source")) left[source] -= count;
  }
  std::vector<std::string> sources;
  for (const auto& [source, count] : left) {
    if (count != 0) sources.push_back(source);
  }
  return sources;
}

Figures Scrape::decoder_series() const {
  Figures figures;
  for (const Series& series : series_) {
    if (!series.name.starts_with("decoder_") || series.name.ends_with("_bucket")) continue;
    std::string name = series.name;
    for (const auto& [label, value] : series.labels) {
      if (label != "source" && label != "pipeline" && label != "device") name += '.' + value;
    }
    figures[name] += series.value;
  }
  return figures;
}

Figures Scrape::diagnostics_since(const Scrape& earlier) const {
  const auto growth = [&](const std::string& name) { return total(name) - earlier.total(name); };
  Figures figures{{"missing", growth("source_missing_total")},
                  {"sink_dropped", growth("sink_dropped_total")}};
  if (const double jobs = growth("batch_size_count"); jobs > 0)
    figures["batch"] = growth("batch_size_sum") / jobs;
  for (const std::string name : {"latency", "arrival_latency"}) {
    if (const double items = growth(name + "_seconds_count"); items > 0)
      figures["service_" + name + "_mean_ms"] = 1000 * growth(name + "_seconds_sum") / items;
  }

  Figures dropped_before = earlier.sums("items_dropped_total", "reason");
  for (const auto& [reason, count] : sums("items_dropped_total", "reason")) {
    if (dropped_before[reason] > 0) figures["dropped_before." + reason] = dropped_before[reason];
    if (count > dropped_before[reason])
      figures["dropped." + reason] = count - dropped_before[reason];
  }

  Figures decoders_before = earlier.decoder_series();
  const double seconds = to_seconds(time_ns_ - earlier.time_ns_);
  for (const auto& [name, value] : decoder_series()) {
    figures[name] = value;
    if (name.find("_total") != std::string::npos)
      figures[name + ".per_s"] = (value - decoders_before[name]) / seconds;
  }
  return figures;
}

}  // namespace penstock::bench
