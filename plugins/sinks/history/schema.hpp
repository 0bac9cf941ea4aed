#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "pipeline/api/database.hpp"

// The format of the history's file. A change to anything here needs a new version and a migration.

namespace penstock::history {

/// The fields of `data` that are columns of `kinds`, and so can be searched for and counted by.
inline constexpr auto kKindFields = std::to_array<std::string_view>(
    {"event", "line", "zone", "rule", "direction", "label", "reason", "state"});

/// The lengths in seconds of the intervals that `counts` has, longest first. Each divides the one
/// before it.
inline constexpr auto kSpans = std::to_array<std::int64_t>({3600, 900, 60});

/// For `DatabaseOptions`.
inline constexpr std::string_view kRole = "the history ";

inline constexpr std::int64_t kUsPerSecond = 1'000'000;
inline constexpr std::int64_t kPageBytes = 4096;

/// The column `labels` is a line break and then such a line for each label, so that a search for
/// one is a search for text. Line breaks, `=` and `%` within a name or value are escaped.
std::string label_line(std::string_view name, std::string_view value);

/// False for a file that is still empty. Throws if it is something else, or of a later version.
/// It only reads.
bool has_schema(Database& database);

/// Makes the tables, unless the file has them. Throws like `has_schema`, before any change.
void prepare_schema(Database& database);

}  // namespace penstock::history
