#include "service/http/events.hpp"

#include <filesystem>

#include "service/http/file_reply.hpp"
#include "service/http/history_query.hpp"
#include "service/http/query.hpp"

namespace penstock {
namespace {

namespace fs = std::filesystem;
using Cursor = KeepsHistory::Cursor;

constexpr std::size_t kUsualLimit = 100;
constexpr std::size_t kMaxLimit = 1000;

Cursor cursor_parameter(const std::string& key, std::string_view text) {
  const std::size_t dash = text.find('-');
  const auto time_us = parse_number<std::int64_t>(text.substr(0, dash));
  const auto number = parse_number<std::int64_t>(text.substr(dash + 1));
  if (dash == std::string_view::npos || !time_us || !number) {
    refuse_parameter(key, "must be the next of an earlier reply");
  }
  return {*time_us, *number};
}

/// Empty for anything that a clips sink does not write.
std::string type_of_clip(const fs::path& path) {
  const fs::path ending = path.extension();
  if (ending == ".mp4") return "video/mp4";
  if (ending == ".wav") return "audio/wav";
  return ending == ".sigmf-data" ? "application/octet-stream" : "";
}

std::string media_json(const KeepsHistory& history, const KeepsHistory::Page& page) {
  std::vector<std::string> ids;
  ids.reserve(page.events.size());
  for (const KeepsHistory::Event& event : page.events) ids.push_back(event.id);
  std::vector<std::string> all;
  for (const KeepsHistory::Media& media : ask_history([&] { return history.media(ids); })) {
    std::vector<std::string> clips;
    clips.reserve(media.clips.size());
    for (const auto& [source, path] : media.clips) {
      clips.push_back(concat(R"({"source":)", in_quotes(source), R"(,"name":)",
                             in_quotes(fs::path(path).filename().string()), '}'));
    }
    all.push_back(concat(R"({"picture":)", media.has_picture ? "true" : "false", R"(,"clips":[)",
                         join(clips, ","), "]}"));
  }
  return '[' + join(all, ",") + ']';
}

KeepsHistory::Media media_of(const KeepsHistory& history, const std::string& id) {
  KeepsHistory::Media media = ask_history([&] { return history.media({id}).at(0); });
  if (!media.is_stored) throw Refusal(404, "unknown event " + in_quotes(id));
  return media;
}

}  // namespace

Reply events_reply(const Control& control, const Pairs& query) {
  std::size_t limit = kUsualLimit;
  std::optional<Cursor> after;
  bool newest_first = false;
  bool skips_health = false;
  bool lists_media = false;
  Pairs rest;
  for (const auto& [key, value] : query) {
    if (key == "limit") {
      limit = number_parameter<std::size_t>(key, value, 1, kMaxLimit);
    } else if (key == "after") {
      after = cursor_parameter(key, value);
    } else if (key == "order") {
      if (value != "asc" && value != "desc") refuse_parameter(key, "must be asc or desc");
      newest_first = value == "desc";
    } else if (key == "skip_health") {
      skips_health = flag_parameter(key, value);
    } else if (key == "media") {
      lists_media = flag_parameter(key, value);
    } else {
      rest.emplace_back(key, value);
    }
  }
  KeepsHistory::Filter filter = filter_of(rest, "limit, after, order, media, skip_health");
  filter.skips_health = skips_health;
  const auto history = history_of(control, query);
  const KeepsHistory::Page page =
      ask_history([&] { return history->events(filter, after, newest_first, limit); });

  std::string body = R"({"events":[)";
  for (const KeepsHistory::Event& event : page.events) {
    if (&event != page.events.data()) body += ',';
    body += event.json;
  }
  body += R"(],"next":)";
  body += page.next ? concat('"', page.next->time_us, '-', page.next->number, '"') : "null";
  if (lists_media) body += R"(,"media":)" + media_json(*history, page);
  return {.type = "application/json", .body = std::move(body) + "}\n"};
}

Reply event_picture_reply(const Control& control, const std::string& id, const Pairs& query) {
  const auto history = history_of(control, query);
  if (auto jpeg = ask_history([&] { return history->picture(id); })) {
    return {.type = "image/jpeg", .body = std::move(*jpeg)};
  }
  media_of(*history, id);
  throw Refusal(404, concat("event ", in_quotes(id), " has no picture"));
}

Reply event_clip_reply(const Control& control, const std::string& id, const Request& request) {
  std::size_t index = 0;
  bool wants_meta = false;
  for (const auto& [key, value] : request.query) {
    if (key == "index") index = number_parameter<std::size_t>(key, value, 0, 1'000'000);
    if (key != "part") continue;
    if (value != "meta" && value != "data") refuse_parameter(key, "must be meta or data");
    wants_meta = value == "meta";
  }
  const auto clips = media_of(*history_of(control, request.query), id).clips;
  const std::string subject = "event " + in_quotes(id);
  if (clips.empty()) throw Refusal(404, subject + " has no clip, or none that is finished");
  if (index >= clips.size()) {
    throw Refusal(404, concat(subject, " has only ", counted(clips.size(), "clip")));
  }
  // No part of the path comes from the request.
  fs::path path = clips[index].path;
  std::string type = type_of_clip(path);
  if (type.empty()) throw Refusal(404, "the clip of " + subject + " is of an unknown format");
  if (wants_meta) {
    if (type.starts_with("video/")) throw Refusal(404, "only a sensor's clip has a meta part");
    path.replace_extension(".sigmf-meta");
    type = "application/json";
  }
  return file_reply(path, type, request.range);
}

}  // namespace penstock
