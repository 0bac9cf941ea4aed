#include "plugins/sources/time_in_name.hpp"

#include <glib.h>

#include <algorithm>
#include <map>
#include <memory>
#include <string_view>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

template <auto kRelease>
struct Release {
  void operator()(auto* object) const { kRelease(object); }
};
using Zone = std::unique_ptr<GTimeZone, Release<g_time_zone_unref>>;

/// AM or PM, also as `p.m.` or `p. m.`. macOS puts a narrow space before it.
constexpr std::string_view kHalfOfDay =
    R"((?:[-_. ]|\xc2\xa0|\xe2\x80\xaf)?(?<p>[AaPp])(?:\.(?: |\xc2\xa0|\xe2\x80\xaf)?)?[Mm])"
    R"((?![A-Za-z\d]))";

/// Year first, with or without separators; then milliseconds, the half of the day and an offset, if
/// they are unmistakable. So must an hour of one digit be, or a channel's number would pass for it.
std::string common_forms() {
  return concat(R"((?<!\d)(?<Y>19[7-9]\d|2[01]\d\d)[-_.]?(?<m>0[1-9]|1[0-2])[-_.]?(?<d>[0-3]\d))"
                R"((?:[-_T. ]{0,3}| at )(?<H>[0-2]\d|(?<= at )\d(?!\d)|\d(?=(?:[-_.:]\d\d){2})",
                kHalfOfDay,
                R"())[-_.:h]?(?<M>[0-5]\d)[-_.:m]?(?<S>[0-5]\d))"
                R"((?:\.?(?<f>\d{3})|\.(?<f>\d{6}))?(?!\d)(?:)",
                kHalfOfDay,
                R"()?(?<z>Z(?![A-Za-z])|\+[01]\d:?[0-5]\d(?!\d)|-[01]\d:[0-5]\d(?![:\d]))?)");
}

/// What each field of a pattern stands for.
const std::map<char, std::string_view>& fields() {
  static const std::map<char, std::string_view> all{{'Y', R"((?<Y>19[7-9]\d|2[01]\d\d))"},
                                                    {'y', R"((?<y>\d\d))"},
                                                    {'m', "(?<m>0[1-9]|1[0-2])"},
                                                    {'d', R"((?<d>[0-3]\d))"},
                                                    {'H', R"((?<H>[0-2]\d))"},
                                                    {'I', "(?<H>1[0-2]|0?[1-9])"},
                                                    {'p', kHalfOfDay},
                                                    {'M', R"((?<M>[0-5]\d))"},
                                                    {'S', R"((?<S>[0-5]\d))"},
                                                    {'f', R"((?<f>\d{1,9}))"},
                                                    {'z', R"((?<z>Z|[-+][01]\d:?[0-5]\d))"},
                                                    {'s', R"((?<s>[1-8]\d{9}))"},
                                                    {'%', "%"}};
  return all;
}

/// Of a checked pattern.
std::string regex_of(const std::string& pattern) {
  std::string regex = pattern.starts_with('%') ? R"((?<!\d))" : "";
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] == '%') {
      regex += fields().at(pattern[++at]);
    } else if (pattern[at] == '*') {
      regex += "[^/]*?";
    } else {
      if (g_ascii_ispunct(pattern[at])) regex += '\\';
      regex += pattern[at];
    }
  }
  return regex;
}

Zone zone_of(const std::string& name) {
  if (name == "local") return Zone(g_time_zone_new_local());
  // GLib also takes any path, and POSIX rules, in which "UTC+1" is an hour behind UTC.
  const bool is_plain = g_regex_match_simple(
      R"(^(?:[-+][01]\d(?::?[0-5]\d)?|[A-Za-z]+|[A-Za-z]+(?:/[-+\w]+)+)$)", name.c_str(), {}, {});
  return Zone(is_plain ? g_time_zone_new_identifier(name.c_str()) : nullptr);
}

std::optional<std::int64_t> time_of(const GMatchInfo* match, const std::string& zone_name,
                                    std::int64_t written_ns) {
  const auto text = [&](const char* field) {
    const std::unique_ptr<char, Release<g_free>> found(g_match_info_fetch_named(match, field));
    return std::string(found ? found.get() : "");
  };
  const auto number = [&](const char* field) { return std::stoi('0' + text(field)); };
  const std::int64_t fraction_ns = std::stoll((text("f") + "000000000").substr(0, 9));
  if (!text("s").empty()) return std::stoll(text("s")) * kNsPerSecond + fraction_ns;

  int hour = number("H");
  if (!text("p").empty() && hour >= 1 && hour <= 12) {
    hour = hour % 12 + (g_ascii_tolower(text("p").front()) == 'p' ? 12 : 0);
  }
  const Zone zone = zone_of(text("z").empty() ? zone_name : text("z"));
  if (!zone) return std::nullopt;
  const std::unique_ptr<GDateTime, Release<g_date_time_unref>> time(
      g_date_time_new(zone.get(), text("Y").empty() ? 2000 + number("y") : number("Y"), number("m"),
                      number("d"), hour, number("M"), number("S")));
  if (!time) return std::nullopt;
  // GLib takes a time that comes twice for the second.
  const std::int64_t second_s = g_date_time_to_unix(time.get());
  const auto offset_at = [&](std::int64_t unix_s) {
    return g_time_zone_get_offset(
        zone.get(), g_time_zone_find_interval(zone.get(), G_TIME_TYPE_UNIVERSAL, unix_s));
  };
  constexpr int kHourS = 3600;
  const int set_back_s = offset_at(second_s - kHourS) - offset_at(second_s);
  const bool is_first = written_ns / kNsPerSecond < second_s && set_back_s > 0 &&
                        offset_at(second_s - set_back_s) != offset_at(second_s);
  return (second_s - (is_first ? set_back_s : 0)) * kNsPerSecond + fraction_ns;
}

}  // namespace

bool is_time_zone(const std::string& zone) {
  return zone_of(zone) != nullptr;
}

std::string check_name_pattern(const std::string& pattern) {
  std::string used;
  for (auto at = pattern.find('%'); at != std::string::npos; at = pattern.find('%', at + 2)) {
    if (!fields().contains(pattern[at + 1])) {
      return "may have only %Y, %y, %m, %d, %H, %I, %p, %M, %S, %f, %z, %s and %%";
    }
    used += pattern[at + 1];
  }
  const auto has = [&](char field) { return used.find(field) != std::string::npos; };
  if (has('I') && !has('p')) return "must have %p, for AM or PM, if it has %I";
  if (has('s') || ((has('Y') || has('y')) && has('m') && has('d'))) return "";
  return "must have a year, a month and a day, such as %Y%m%d, or else %s";
}

std::optional<std::int64_t> time_in_name(const std::string& path, const std::string& pattern,
                                         const std::string& zone, std::int64_t written_ns) {
  std::size_t start = path.size();
  for (auto parts = std::ranges::count(pattern, '/') + 1; parts > 0 && start > 0; --parts) {
    start = path.rfind('/', start - 1);
    if (start == std::string::npos) start = 0;
  }
  const std::string name = path.substr(start);
  const std::unique_ptr<GRegex, Release<g_regex_unref>> regex(
      g_regex_new((pattern.empty() ? common_forms() : regex_of(pattern)).c_str(),
                  static_cast<GRegexCompileFlags>(G_REGEX_RAW | G_REGEX_DUPNAMES), {}, nullptr));
  if (!regex) return std::nullopt;
  GMatchInfo* found = nullptr;
  g_regex_match(regex.get(), name.c_str(), {}, &found);
  const std::unique_ptr<GMatchInfo, Release<g_match_info_free>> match(found);
  for (; g_match_info_matches(found); g_match_info_next(found, nullptr)) {
    if (const auto time_ns = time_of(found, zone, written_ns)) return time_ns;
  }
  return std::nullopt;
}

}  // namespace penstock
