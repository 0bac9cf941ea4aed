#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/bench/harness/trials.hpp"

namespace penstock::bench {

/// One reading of the service's `/metrics`. Names here lack the `penstock_` in front.
class Scrape {
 public:
  explicit Scrape(const std::string& text);

  /// By source. A source that has no such label is left out.
  std::map<std::string, std::string> decoding() const;
  /// The sources for which received is not processed + dropped + in flight.
  std::vector<std::string> unbalanced_sources() const;
  /// What tells why frames were lost or late: drops by reason, and the decoders' own series.
  Figures diagnostics_since(const Scrape& earlier) const;
  /// The sum of a metric's series.
  double total(const std::string& name) const { return sums(name, "")[""]; }

 private:
  struct Series {
    std::string name;
    std::map<std::string, std::string> labels;
    double value;
  };

  /// The sums of a metric's series, by the value of one label.
  Figures sums(const std::string& name, const std::string& label) const;
  /// Each `decoder_*` metric, with its labels' values after its name.
  Figures decoder_series() const;

  std::int64_t time_ns_ = steady_ns();
  std::vector<Series> series_;
};

}  // namespace penstock::bench
