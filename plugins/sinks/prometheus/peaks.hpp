#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "plugins/field_path.hpp"

namespace penstock {

/// The highest and lowest recent values of the fields in one stage's records, for one source.
///
/// A value stays until a scrape has shown it, and then for a while longer. So the first scraper
/// sees it however seldom it comes, and takes nothing from any other that comes within that while.
/// Its owner holds a lock around every call.
class Peaks {
 public:
  struct Range {
    bool is_empty() const { return low > high; }
    void include(const Range& other) {
      low = std::min(low, other.low);
      high = std::max(high, other.high);
    }

    double low = std::numeric_limits<double>::infinity();
    double high = -std::numeric_limits<double>::infinity();
  };
  using Show = std::function<void(const std::string& name, const std::string& channel, Range)>;

  Peaks() = default;
  Peaks(const Peaks&) = delete;
  Peaks& operator=(const Peaks&) = delete;

  std::size_t size() const { return series_.size(); }

  /// Before each record's fields.
  void begin_record() { place_ = 0; }
  /// The field must be a finite number. False if it needs a new series, and may not have one.
  bool add(const Field& field, bool may_grow);

  /// Shows each series that has a value left, and forgets the others. What it shows for the first
  /// time stays for `hold_ns`, or up to an eighth longer.
  void scrape(std::int64_t now_ns, std::int64_t hold_ns, const Show& show);

 private:
  struct Held {
    std::int64_t until_ns = 0;
    Range range;
  };

  struct Series {
    std::string name;
    std::string channel;
    Range unseen;
    std::vector<Held> held;  ///< Oldest first.
  };
  using ByPath = std::map<std::string, Series, std::less<>>;

  ByPath series_;
  /// In the order of the last record. The next mostly has the same, and so needs no search.
  std::vector<ByPath::iterator> order_;
  std::size_t place_ = 0;
};

}  // namespace penstock
