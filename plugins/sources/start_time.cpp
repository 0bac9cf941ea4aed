#include "plugins/sources/start_time.hpp"

#include <glib.h>
#include <sys/stat.h>

#include <algorithm>
#include <memory>
#include <system_error>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/api/shown_path.hpp"
#include "pipeline/api/source.hpp"
#include "plugins/sources/time_in_name.hpp"

namespace penstock {
namespace {

/// A file's `pts` is added to its start, and the sum must fit in 64 bits of nanoseconds.
constexpr std::int64_t kLatestStartS = 7'000'000'000;

std::string check_time_zone(const Setting& zone) {
  if (is_time_zone(zone.text())) return "";
  return R"(must be a zone that this machine's tzdata has, such as "Europe/Berlin", an offset )"
         R"(such as "+01:00", "UTC" or "local")";
}

bool is_local(const std::string& location) {
  return !is_uri(location) || location.starts_with("file:");
}

/// A URI's path, without its escapes.
std::string path_of(const std::string& location) {
  if (!is_uri(location)) return location;
  const std::string rest = location.substr(location.find("://") + 3);
  const std::string bare = rest.substr(0, rest.find_first_of("?#"));
  const std::string path = bare.substr(std::min(bare.find('/'), bare.size()));
  const std::unique_ptr<char, decltype(&g_free)> plain(g_uri_unescape_string(path.c_str(), nullptr),
                                                       &g_free);
  return plain ? plain.get() : path;
}

}  // namespace

std::vector<Param> start_time_params() {
  return {
      Param::time("start_time", "The time at which a file begins. If not set, when it is opened.")
          .as(ParamRole::start_time),
      Param::choice("start_time_from",
                    "Gives each file its own `start_time`: the date and time in its name, the one "
                    "in its metadata, or when it was last modified.",
                    {"name", "metadata", "modified"})
          .as(ParamRole::start_time_origin),
      Param::text("name_pattern",
                  "For names in no common form: their date and time, such as `%d.%m.%Y-%H%M%S`.")
          .check([](const Setting& pattern) { return check_name_pattern(pattern.text()); }),
      Param::text("time_zone",
                  "Of the times in names, such as `Europe/Berlin`, `+01:00` or `local`. By default "
                  "UTC.")
          .check(check_time_zone),
  };
}

StartTime::StartTime(const Setting& params)
    : from_(text_or_empty(params["start_time_from"])),
      location_(text_or_empty(params["uri"])),
      name_pattern_(text_or_empty(params["name_pattern"])),
      time_zone_(params["time_zone"].is_set() ? params["time_zone"].text() : "UTC") {
  if (params["start_time"].is_set()) unix_ns_ = params["start_time"].integer();
  for (const char* key : {"name_pattern", "time_zone"}) {
    if (params[key].is_set() && from_ != "name") {
      throw SettingError(key, R"(needs start_time_from = "name")");
    }
  }
  if (from_.empty()) return;
  if (unix_ns_) throw SettingError("start_time_from", "cannot go with start_time; keep one");
  const bool has_name = !location_.empty() && location_ != "-";
  if (from_ == "name" && !has_name) {
    throw SettingError("start_time_from", R"("name" needs a uri that names a file)");
  }
  if (from_ == "modified" && (!has_name || !is_local(location_))) {
    throw SettingError("start_time_from", R"("modified" needs a uri that is a path)");
  }
}

void StartTime::open() {
  if (unix_ns_) return;
  if (from_.empty()) unix_ns_ = wall_ns();
  if (from_ == "name") unix_ns_ = from_name();
  if (from_ == "modified") unix_ns_ = from_modified();
}

void StartTime::take_recorded(std::optional<std::int64_t> recorded_ns) {
  if (from_ != "metadata" || unix_ns_) return;
  if (recorded_ns && *recorded_ns / kNsPerSecond <= kLatestStartS) unix_ns_ = recorded_ns;
  unix_ns();
}

std::int64_t StartTime::unix_ns() const {
  if (!unix_ns_ && from_ == "metadata") {
    fail(R"(has no time of recording in its metadata; set start_time_from to "name" or )"
         R"("modified")");
  }
  return unix_ns_.value_or(0);
}

std::int64_t StartTime::from_name() const {
  const std::string path = path_of(location_);
  struct stat file{};
  const bool is_there = is_local(location_) && ::stat(path.c_str(), &file) == 0;
  const std::int64_t written_s =
      is_there ? std::clamp<std::int64_t>(file.st_mtim.tv_sec, 0, kLatestStartS) : kLatestStartS;
  const auto time_ns = time_in_name(path, name_pattern_, time_zone_, written_s * kNsPerSecond);
  if (time_ns && *time_ns / kNsPerSecond <= kLatestStartS) return *time_ns;
  fail(name_pattern_.empty()
           ? "has no date and time like 20260301_093000 in its name; give its form in name_pattern"
           : concat("has no date in its name that fits the name_pattern \"", name_pattern_, '"'));
}

std::int64_t StartTime::from_modified() const {
  struct stat file{};
  if (::stat(path_of(location_).c_str(), &file) != 0) {
    fail("cannot be read: " + std::generic_category().message(errno));
  }
  if (std::abs(file.st_mtim.tv_sec) > kLatestStartS) fail("has an impossible time of modification");
  return file.st_mtim.tv_sec * kNsPerSecond + file.st_mtim.tv_nsec;
}

void StartTime::fail(const std::string& cause) const {
  const bool has_name = !location_.empty() && location_ != "-";
  const std::string name = has_name ? shown_path(path_of(location_)) : "the input";
  throw SourceError(SourceState::failed, concat(name, ' ', cause));
}

}  // namespace penstock
