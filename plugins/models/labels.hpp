#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/api/param.hpp"

namespace penstock {

using Labels = std::vector<std::string>;

Param labels_param();

/// From the stage's `labels`, a list or a file; empty if it has none. Throws `SettingError`.
Labels given_labels(const Setting& params);

/// From a model's `names`, which is written as Python prints `{0: 'person', 1: 'car'}` or
/// `['person', 'car']`. Empty if the text is anything else.
Labels parse_names(std::string_view text);

using NamesByNumber = std::map<std::string, std::string>;

/// A class that is left out goes by its number. Empty if a key is no number.
Labels labels_by_number(const NamesByNumber& names);

/// "0", "1" and so on.
Labels numbered_labels(std::size_t count);

}  // namespace penstock
