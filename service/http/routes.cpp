#include "service/http/routes.hpp"

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "service/http/counts.hpp"
#include "service/http/events.hpp"
#include "service/http/page.hpp"
#include "service/http/record_stream.hpp"
#include "service/http/snapshot.hpp"
#include "service/http/status.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

using Pool = Routes::Pool;

struct Places {
  int count;
  const char* noun;
};

/// By `Pool`. Together they leave room among the connections for probes and scrapes.
constexpr auto kPlaces = std::to_array<Places>({{16, "status report"},
                                                {16, "record stream"},
                                                {8, "snapshot"},
                                                {32, "change"},
                                                {8, "history request"},
                                                {24, "picture or clip request"}});

struct Call {
  const Control& control;
  SharedScrape& scrape;
  const Request& request;
  std::string name;
};

/// Holds its place in the pool, and ends when a reload changes the token that let it in.
class AdmittedStream final : public BodyStream {
 public:
  AdmittedStream(std::unique_ptr<BodyStream> stream, std::shared_ptr<void> place,
                 const Control& control, std::string token)
      : control_(control),
        token_(std::move(token)),
        place_(std::move(place)),
        stream_(std::move(stream)) {}

  std::optional<std::string> next() override {
    return control_.token() == token_ ? stream_->next() : std::nullopt;
  }

 private:
  const Control& control_;
  const std::string token_;
  const std::shared_ptr<void> place_;
  const std::unique_ptr<BodyStream> stream_;
};

Reply verdict_reply(const Verdict& verdict) {
  constexpr std::array kStatuses{200U, 201U, 404U, 400U, 409U, 500U};
  std::vector<std::string> problems;
  problems.reserve(verdict.problems.size());
  for (const auto& [line, key, message] : verdict.problems) {
    problems.push_back(concat(R"({"line":)", line, R"(,"key":)", in_quotes(key), R"(,"message":)",
                              in_quotes(message), '}'));
  }
  return {.status = kStatuses.at(static_cast<std::size_t>(verdict.kind)),
          .type = "application/json",
          .body = concat(R"({"message":)", in_quotes(verdict.message), R"(,"problems":[)",
                         join(problems, ","), "]}\n")};
}

Reply metrics(const Call& call) {
  return {.type = "text/plain; version=0.0.4; charset=utf-8", .body = call.scrape()};
}

Reply health(const Call& call) {
  const std::string trouble = call.control.runtime.trouble();
  return trouble.empty() ? line_reply(200, "ok") : line_reply(503, trouble);
}

Reply readiness(const Call& call) {
  Reply reply = health(call);
  if (reply.status == 200 && call.control.is_stopping()) return line_reply(503, "stopping");
  return reply;
}

Reply page(const Call& call) {
  return page_reply(call.name.empty() ? "index.html" : call.name);
}

Reply status(const Call& call) {
  return {.type = "application/json", .body = status_json(call.control)};
}

Reply records(const Call& call) {
  return {.type = "text/event-stream",
          .stream = record_stream(call.control, call.request.query),
          .headers = {{"X-Accel-Buffering", "no"}}};  // Or nginx would hold the events back.
}

Reply snapshot(const Call& call) {
  return {.type = "image/jpeg", .body = snapshot_jpeg(call.control, call.name, call.request.query)};
}

Reply events(const Call& call) {
  return events_reply(call.control, call.request.query);
}

Reply event_picture(const Call& call) {
  return event_picture_reply(call.control, call.name, call.request.query);
}

Reply event_clip(const Call& call) {
  return event_clip_reply(call.control, call.name, call.request);
}

Reply counts(const Call& call) {
  return counts_reply(call.control, call.request.query);
}

template <bool paused>
Reply set_paused(const Call& call) {
  const Verdict verdict = call.control.set_paused(call.name, paused);
  return line_reply(verdict_reply(verdict).status, verdict.message);
}

Reply reload(const Call& call) {
  return verdict_reply(call.control.reload());
}

Reply put_source(const Call& call) {
  return verdict_reply(call.control.put_source(call.name, call.request.body));
}

Reply delete_source(const Call& call) {
  return verdict_reply(call.control.delete_source(call.name));
}

struct Route {
  std::string_view method;
  std::string_view path;
  Access access;
  Pool pool;
  Reply (*run)(const Call&);
};

constexpr auto kRoutes = std::to_array<Route>({
    {"GET", "/metrics", Access::scrape, Pool::none, metrics},
    {"GET", "/healthz", Access::open, Pool::none, health},
    {"GET", "/readyz", Access::open, Pool::none, readiness},
    {"GET", "/", Access::read, Pool::none, page},
    {"GET", "/page/{name}", Access::open, Pool::none, page},
    {"GET", "/v1/status", Access::renew, Pool::status, status},
    {"GET", "/v1/records", Access::read, Pool::streams, records},
    {"GET", "/v1/sources/{name}/snapshot.jpg", Access::read, Pool::snapshots, snapshot},
    {"GET", "/v1/events", Access::read, Pool::searches, events},
    {"GET", "/v1/events/{id}/picture.jpg", Access::read, Pool::media, event_picture},
    {"GET", "/v1/events/{id}/clip", Access::read, Pool::media, event_clip},
    {"GET", "/v1/counts", Access::read, Pool::searches, counts},
    {"PUT", "/v1/sources/{name}", Access::change, Pool::changes, put_source},
    {"DELETE", "/v1/sources/{name}", Access::change, Pool::changes, delete_source},
    {"POST", "/v1/pipelines/{name}/pause", Access::change, Pool::changes, set_paused<true>},
    {"POST", "/v1/pipelines/{name}/resume", Access::change, Pool::changes, set_paused<false>},
    {"POST", "/v1/reload", Access::change, Pool::changes, reload},
});

/// What stands for `{name}` or `{id}`, slashes and all. Null if `path` is not the route's.
std::optional<std::string> match(const Route& route, const std::string& path) {
  const std::size_t at = route.path.find('{');
  if (at == std::string_view::npos) {
    return path == route.path ? std::optional<std::string>("") : std::nullopt;
  }
  const std::string_view after = route.path.substr(route.path.find('}') + 1);
  if (path.size() <= at + after.size() || !path.starts_with(route.path.substr(0, at)) ||
      !path.ends_with(after)) {
    return std::nullopt;
  }
  return path.substr(at, path.size() - at - after.size());
}

Reply no_route(const std::string& path) {
  std::vector<std::string> methods;
  std::string all = "no such route; there are:";
  for (const Route& route : kRoutes) {
    if (match(route, path)) methods.emplace_back(route.method);
    all += concat('\n', route.method, ' ', route.path);
  }
  if (methods.empty()) return line_reply(404, all);
  return line_reply(405, "use " + join(methods, " or "), {{"Allow", join(methods, ", ")}});
}

}  // namespace

Reply Routes::answer(const Request& request) try {
  return route(request);
} catch (const Refusal& refusal) {
  // A browser cannot send the token until it has the page, which holds no data and asks for it.
  if (refusal.status == 401 && request.path == "/") {
    Reply reply = page_reply("index.html");
    reply.status = refusal.status;
    reply.headers.insert(reply.headers.end(), refusal.headers.begin(), refusal.headers.end());
    return reply;
  }
  return line_reply(refusal.status, refusal.what(), refusal.headers);
} catch (const std::exception& error) {
  return line_reply(500, printable(error.what()));
}

Reply Routes::route(const Request& request) {
  const std::string method = request.method == "HEAD" ? "GET" : request.method;
  for (const Route& each : kRoutes) {
    std::optional<std::string> name = match(each, request.path);
    if (!name || each.method != method) continue;
    const Call call{control_, scrape_, request, std::move(*name)};
    const std::string token = control_.token();
    const Pairs granted = guard_.admit(each.access, request, token, steady_ns());
    // Probes and scrapes are answered to the end.
    if (each.access == Access::open || each.access == Access::scrape) return each.run(call);

    if (control_.is_stopping()) throw Refusal(503, "stopping");
    std::shared_ptr<void> place = take_place(each.pool);
    Reply reply = each.run(call);
    reply.headers.insert(reply.headers.end(), granted.begin(), granted.end());
    if (reply.stream) {
      reply.stream = std::make_unique<AdmittedStream>(std::move(reply.stream), std::move(place),
                                                      control_, token);
    }
    return reply;
  }
  return no_route(request.path);
}

std::shared_ptr<void> Routes::take_place(Pool pool) {
  if (pool == Pool::none) return nullptr;
  const auto& [count, noun] = kPlaces.at(static_cast<std::size_t>(pool));
  std::atomic<int>& taken = taken_.at(static_cast<std::size_t>(pool));
  const bool is_full = ++taken > count;
  std::shared_ptr<void> place(&taken, [](std::atomic<int>* counter) { --*counter; });
  if (is_full) {
    throw Refusal(429, concat("at most ", counted(count, noun), " at a time; try again"),
                  {{"Retry-After", "1"}});
  }
  return place;
}

}  // namespace penstock
