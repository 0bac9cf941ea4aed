#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace penstock {

/// Whether it is an IANA name that this machine knows, `UTC`, `local`, or an offset like `+01:00`.
bool is_time_zone(const std::string& zone);

/// The complaint about a `name_pattern`, or "".
std::string check_name_pattern(const std::string& pattern);

/// The first date and time in `path`, as nanoseconds since the Unix epoch. `pattern` is in the
/// manner of `strptime`, and is looked for in as many parts at the path's end as it has itself. If
/// it is empty, the common forms are looked for in the file's name. `zone` applies unless the name
/// has its own. Of a time that comes twice, as summer time ends, it takes the second unless the
/// file was written before that. Any thread may call it.
std::optional<std::int64_t> time_in_name(const std::string& path, const std::string& pattern,
                                         const std::string& zone, std::int64_t written_ns);

}  // namespace penstock
