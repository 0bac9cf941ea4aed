#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "pipeline/api/record.hpp"
#include "pipeline/api/setting.hpp"
#include "service/http/message.hpp"

namespace penstock {

/// The parameters of a query that choose records. Once filled, any thread may read it.
class RecordQuery {
 public:
  /// One key's values. A record must have any one of them.
  struct Choice {
    std::vector<std::string> values;
    std::vector<Setting> readings;  ///< All that those may stand for.
    /// Those of the keys with a `*` are one and the same, since one object must meet them all.
    std::function<bool(const Record&)> passes;
  };

  /// Throws a `Refusal` if `query` has too many parameters.
  static void check_size(const Pairs& query);

  /// Throws a `Refusal` unless it is such a parameter. `others` lists the route's own for that.
  void add(const std::string& key, const std::string& value, const char* others);

  bool passes(const Record& record) const;
  const std::map<std::string, Choice>& choices() const { return choices_; }

 private:
  std::map<std::string, Choice> choices_;
};

}  // namespace penstock
